import { getEventListeners } from 'node:events';
import { writeFileSync } from 'node:fs';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { WeirError } from '../../client/index.js';
import { checkRules } from '../../core/rules/schema/document.js';
import { freePort } from '../rig/processes.js';
import { rulesFile, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';

const stage = new Stage();
afterEach(() => stage.close());

const limits = { rate: { limit: 3, per: '1h' }, pool: { concurrency: 1 } };
const touchy = { consecutiveFailures: 1, openFor: '1h' };
const sturdy = { consecutiveFailures: 1000 };
const boom = new Error('boom');
const fail = () => {
  throw boom;
};
const ok = () => 'ok';
const never = () => new Promise(() => {});
const fallback = (why) => why.reason;

async function start(dep) {
  const file = rulesFile({ limits, breakers: { dep } });
  const node = await stage.node({ rules: file });
  const weir = await stage.client(node.address);
  const call = (fn, options = {}) => weir.protect('dep', fn, { fallback, ...options });
  const left = async (key = '') => (await weir.peek('rate', key, { cost: 0 })).remaining;
  return { weir, node, file, call, left };
}

/** A call that ends when it is told to. */
function held() {
  const gate = { context: undefined, end: undefined, fn: undefined };
  gate.fn = (context) =>
    new Promise((resolve) => {
      Object.assign(gate, { context, end: resolve });
    });
  return gate;
}

describe('outcomes', () => {
  test('a failure is rethrown, and then only its own key is refused', async () => {
    const { weir } = await start(touchy);
    await expect(weir.protect('dep', fail, { key: 'a' })).rejects.toBe(boom);
    const fn = vi.fn();
    const error = await weir.protect('dep', fn, { key: 'a' }).catch((e) => e);
    expect(error).toBeInstanceOf(WeirError);
    expect(error.code).toBe('breaker-open');
    expect(error.retryAfterMs).toBeGreaterThan(3_000_000);
    expect(error.stack).not.toMatch(/\n +at /);
    expect(new Error().stack).toMatch(/\n +at /);
    expect(fn).not.toHaveBeenCalled();
    expect(await weir.protect('dep', ok, { key: 'b' })).toBe('ok');
  });

  test('an ignored error is rethrown, with no retry and no fallback', async () => {
    const { weir, call } = await start({ ...touchy, retry: {} });
    const fn = vi.fn(fail);
    await expect(call(fn, { isFailure: () => false })).rejects.toBe(boom);
    expect(fn).toHaveBeenCalledOnce();
    expect(weir.breakerState('dep')).toBe('closed');
  });

  test('a failed result counts, and goes to the fallback or else to the caller', async () => {
    const { weir, call } = await start({ ...touchy, consecutiveFailures: 2 });
    const isFailureResult = (status) => status >= 500;
    expect(await weir.protect('dep', () => 503, { isFailureResult })).toBe(503);
    const why = await call(() => 500, { isFailureResult, fallback: (why) => why });
    expect(why).toMatchObject({ reason: 'failed', result: 500 });
    expect(weir.breakerState('dep')).toBe('open');
  });

  test('successes count, so that failures apart open nothing', async () => {
    const { weir, call } = await start({ ...touchy, consecutiveFailures: 2 });
    for (const fn of [fail, ok, fail, ok, fail]) await call(fn);
    expect(weir.breakerState('dep')).toBe('closed');
    await call(fail);
    expect(weir.breakerState('dep')).toBe('open');
  });

  test('a timeout aborts the call and counts as a failure', async () => {
    const { weir } = await start({ ...touchy, timeout: '10ms' });
    const gate = held();
    await expect(weir.protect('dep', gate.fn)).rejects.toMatchObject({ code: 'timeout' });
    expect(gate.context.signal.reason.code).toBe('timeout');
    expect(weir.breakerState('dep')).toBe('open');
  });

  test('a cancel aborts every call that shares the signal, and counts as nothing', async () => {
    const { weir, call } = await start(touchy);
    const caller = new AbortController();
    const gates = Array.from({ length: 30 }, held);
    const calls = gates.map(({ fn }) => call(fn, { signal: caller.signal }).catch((e) => e));
    expect(getEventListeners(caller.signal, 'abort')).toHaveLength(1);
    caller.abort(boom);
    expect(new Set(await Promise.all(calls))).toEqual(new Set([boom]));
    expect(gates.every(({ context }) => context.signal.reason === boom)).toBe(true);
    await expect(call(ok, { signal: caller.signal })).rejects.toBe(boom);
    expect(weir.breakerState('dep')).toBe('closed');
  });

  test.each([
    ['throws an ignored error at once', (call) => call(fail, { isFailure: () => false })],
    ['has an isFailure that throws', (call) => call(fail, { isFailure: fail })],
    ['has an isFailureResult that throws', (call) => call(ok, { isFailureResult: fail })],
    [
      'is cancelled',
      (call) => {
        const caller = new AbortController();
        return call(() => caller.abort(boom) ?? never(), { signal: caller.signal });
      },
    ],
  ])('the permit comes back from a probe that %s', async (_name, probe) => {
    const { weir, call } = await start({ ...touchy, openFor: '50ms', probeTimeout: '1h' });
    await call(fail);
    await until('the probe has run', async () => (await probe(call).catch((e) => e)) === boom);
    await until('another probe closes it', async () => (await call(ok)) && weir.breakerState('dep') === 'closed');
  });
});

describe('stages', () => {
  test('the limit is charged by key, and its refusal is no failure', async () => {
    const { weir, call, left } = await start({ ...touchy, limit: 'rate' });
    const answers = await Promise.all([1, 2, 3, 4].map(() => call(ok, { key: 'a' })));
    expect(answers).toEqual(['ok', 'ok', 'ok', 'over-limit']);
    expect(weir.breakerState('dep', 'a')).toBe('closed');
    expect(await call(ok, { key: 'a', limitKey: 'b' })).toBe('ok');
    expect(await left('b')).toBe(2);
  });

  test('neither a full bulkhead, a cancel nor an open breaker costs any of the limit', async () => {
    const { call, left } = await start({ ...touchy, limit: 'rate', bulkhead: { concurrency: 1 } });
    const gate = held();
    const first = call(gate.fn, { isFailureResult: () => true });
    await until('it runs', () => gate.end);
    expect(await call(ok)).toBe('bulkhead-full');
    const caller = new AbortController();
    const cancelled = call(ok, { signal: caller.signal });
    caller.abort(boom);
    await expect(cancelled).rejects.toBe(boom);
    gate.end();
    expect(await first).toBe('failed');
    expect(await call(ok)).toBe('breaker-open');
    await until('only the first is charged', async () => (await left()) === 2);
  });

  test.each([{ bulkhead: { concurrency: 1 } }, { concurrency: 'pool' }])(
    'a call that ignores its timeout keeps its place under %j',
    async (cap) => {
      const { call } = await start({ ...sturdy, ...cap, timeout: '10ms' });
      const gate = held();
      expect(await call(gate.fn)).toBe('timeout');
      expect(await call(ok)).toBe('bulkhead-full');
      gate.end();
      await until('the place is free', async () => (await call(ok)) === 'ok');
    },
  );

  test('a queued call is not made if the breaker has opened meanwhile', async () => {
    const { call } = await start({ ...touchy, bulkhead: { concurrency: 1, queue: 1, maxWait: '1m' } });
    expect(await Promise.all([call(fail), call(ok)])).toEqual(['failed', 'breaker-open']);
  });

  test('settings change at run time, and a removed name is unknown', async () => {
    const { weir, call, file } = await start(sturdy);
    // The call itself is what must take time.
    const slow = () => elapse(30).then(ok);
    expect(await call(slow)).toBe('ok');
    writeFileSync(file, JSON.stringify({ breakers: { dep: { ...sturdy, timeout: '1ms' } } }));
    await until('it times out', async () => (await call(slow)) === 'timeout');
    writeFileSync(file, JSON.stringify({ breakers: { other: sturdy } }));
    await until('it is unknown', async () => (await call(ok).catch((e) => e.code)) === 'unknown-rule');
    expect(() => weir.breakerState('dep')).toThrow('unknown breaker "dep"');
  });
});

describe('retries', () => {
  const retry = { attempts: 4, backoff: '1ms' };

  test('go on until a success, or the last attempt', async () => {
    const { call } = await start({ ...sturdy, retry });
    expect(await call(({ attempt }) => (attempt < 3 ? fail() : attempt))).toBe(3);
    const fn = vi.fn(fail);
    expect(await call(fn)).toBe('failed');
    expect(fn).toHaveBeenCalledTimes(4);
  });

  test('stop at an open breaker, and give the failure', async () => {
    const { weir } = await start({ ...touchy, consecutiveFailures: 2, retry });
    const fn = vi.fn(fail);
    await expect(weir.protect('dep', fn)).rejects.toBe(boom);
    expect(fn).toHaveBeenCalledTimes(2);
  });

  test('stay within their budget', async () => {
    const { call } = await start({ ...sturdy, retry: { ...retry, budget: '10%' } });
    const fn = vi.fn(fail);
    await Promise.all(Array.from({ length: 300 }, () => call(fn)));
    expect(fn).toHaveBeenCalledTimes(330);
  });

  test('end when the caller cancels', async () => {
    const { call } = await start({ ...sturdy, retry: { backoff: '1h' } });
    await expect(call(fail, { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({ name: 'TimeoutError' });
  });
});

describe('the last good result', () => {
  const recall = (call, options) => call(fail, { ...options, fallback: (why) => why.lastGood?.value });

  test('is served only for its own key and cache key, and the oldest goes', async () => {
    const { call } = await start({ ...sturdy, lastGood: { maxEntries: 2 } });
    await call(ok, { key: 'a', cacheKey: 'bc' });
    expect(await recall(call, { key: 'a', cacheKey: 'bc' })).toBe('ok');
    for (const other of [{ key: 'ab', cacheKey: 'c' }, { cacheKey: 'bc' }, { key: 'a' }]) {
      expect(await recall(call, other)).toBeUndefined();
    }
    for (const cacheKey of ['x', 'y']) await call(ok, { cacheKey });
    expect(await recall(call, { key: 'a', cacheKey: 'bc' })).toBeUndefined();
    expect(await recall(call, { cacheKey: 'x' })).toBe('ok');
  });
});

describe('instances', () => {
  const instances = ['a', 'b', 'c'];
  const which = ({ instance }) => instance;
  const many = (length, call) => Promise.all(Array.from({ length }, (_, i) => call(i)));

  test('take even turns, passing over an open one', async () => {
    const { weir, call } = await start(touchy);
    expect((await many(6, () => call(which, { instances }))).sort().join('')).toBe('aabbcc');
    await call(fail, { instances: ['b'] });
    expect(weir.breakerState('dep', 'b')).toBe('open');
    expect((await many(6, () => call(which, { instances: async () => instances }))).sort().join('')).toBe('aaaccc');
    expect(await call(which, { instances: ['b'] })).toBe('breaker-open');
    expect(await call(which, { instances: ['b'], key: 'tenant' })).toBe('b');
  });

  test('keep their hash keys when another opens', async () => {
    const { call } = await start(touchy);
    const before = await many(300, (i) => call(which, { instances, hashKey: `user${i}` }));
    for (const instance of instances) expect(before.filter((at) => at === instance).length).toBeGreaterThan(70);
    await call(fail, { instances: ['b'] });
    const after = await many(300, (i) => call(which, { instances: instances.toReversed(), hashKey: `user${i}` }));
    expect(after.map((at, i) => at !== before[i])).toEqual(before.map((at) => at === 'b'));
  });

  test.each([{}, { hashKey: 'x' }])('are each tried once before any twice, with %j', async (options) => {
    const { call } = await start({ ...sturdy, retry: { attempts: 3, backoff: '1ms' } });
    const fn = vi.fn(fail);
    await call(fn, { instances, ...options });
    expect(fn.mock.calls.map(([context]) => context.instance).sort()).toEqual(instances);
  });

  test.each([[[]], [fail], [never]])('that cannot be found go to the fallback (%#)', async (instances) => {
    const { call } = await start({ timeout: '10ms' });
    expect(await call(ok, { instances })).toBe('no-instance');
  });
});

describe('bad input', () => {
  test.each([
    ['allow', 'ok'],
    ['local', 'breaker-open'],
    ['deny', 'unavailable'],
  ])('before the first contact, any name follows onFailure: %s', async (onFailure, answer) => {
    const weir = await stage.client(`127.0.0.1:${await freePort()}`, { onFailure, connectTimeoutMs: 0 });
    for (let i = 0; i < 20; i++) await weir.protect('any', fail, { fallback });
    expect(await weir.protect('any', ok, { fallback })).toBe(answer);
  });

  test('rejects with its cause, and runs no fallback', async () => {
    const { weir, call } = await start({ balance: 'consistent-hash' });
    await expect(weir.protect('constructor', ok, { fallback })).rejects.toMatchObject({ code: 'unknown-rule' });
    await expect(call(Promise.resolve())).rejects.toThrow('must be a function');
    await expect(weir.protect('dep', ok, 'key')).rejects.toThrow('options must be an object');
    for (const [options, cause] of [
      [{ key: 7 }, 'key must be a string'],
      [{ fallback: 'later' }, 'fallback must be a function'],
      [{ signal: {} }, 'signal must be an AbortSignal'],
      [{ hashKey: 'x' }, 'hashKey needs instances'],
      [{ instances: ['a'] }, 'needs a hashKey'],
      [{ instances: 'a,b', hashKey: 'x' }, 'instances must be a list'],
      [{ instances: () => [{}], hashKey: 'x' }, 'an instance must be a string'],
    ]) {
      await expect(call(ok, options)).rejects.toThrow(cause);
    }
    await weir.close();
    await expect(call(ok)).rejects.toMatchObject({ code: 'closed' });
  });

  test.each([
    [{ limit: 'nope' }, 'breakers.dep.limit names nope, which is not a rule under limits'],
    [{ limit: 100 }, 'breakers.dep.limit must be the name of a rule'],
    [{ limit: 'pool' }, 'limits concurrency'],
    [{ concurrency: 'rate' }, 'limits a rate'],
    [{ retry: { backoff: '2s', maxBackoff: '1s' } }, 'maxBackoff is shorter than backoff'],
  ])('the rules refuse %j', (dep, cause) => {
    expect(() => checkRules({ limits, breakers: { dep } })).toThrow(cause);
  });
});
