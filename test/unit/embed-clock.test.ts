import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ALGORITHMS } from '../../core/limits/limit.js';
import { embed } from '../../server/index.js';

async function manual(rules) {
  const weir = await embed(rules, { clock: 'manual' });
  onTestFinished(() => weir.close());
  return weir;
}

/** What a promise has come to so far. */
function watch(promise) {
  const seen: { value?: unknown } = {};
  promise.then(
    (value) => Object.assign(seen, { value }),
    (error) => Object.assign(seen, { value: error.code }),
  );
  return seen;
}

test.each(ALGORITHMS)('a monthly %s limit comes back after 31 days', async (algorithm) => {
  const weir = await manual({
    limits: { a: { algorithm, limit: 1, per: algorithm === 'sliding-window' ? '15d' : '30d' } },
  });
  expect((await weir.acquire('a')).allowed).toBe(true);
  expect((await weir.acquire('a')).allowed).toBe(false);
  await weir.advance('31d');
  expect(await weir.acquire('a')).toMatchObject({ allowed: true, degraded: false });
});

test('a waiter gets its token at its time, and not before', async () => {
  const weir = await manual({ limits: { a: { limit: 1, per: '10s' } } });
  await weir.acquire('a');
  const waiter = watch(weir.acquire('a', '', { maxWaitMs: 20_000 }));
  await weir.advance(9990);
  expect(waiter).toEqual({});
  await weir.advance(20);
  expect(waiter.value).toMatchObject({ allowed: true });
});

test('a leased key answers while time stands still, and keeps to its limit', async () => {
  const weir = await manual({ limits: { a: { limit: 1000, per: '1s', burst: 1000 } } });
  let [allowed, leased] = [0, false];
  for (let round = 0; round < 30; round++) {
    leased ||= weir.tryLocal('a')?.allowed === true;
    for (let i = 0; i < 300; i++) if ((await weir.acquire('a')).allowed) allowed++;
    await weir.advance(100);
  }
  expect(leased).toBe(true);
  expect(allowed).toBeGreaterThan(3500);
  expect(allowed).toBeLessThanOrEqual(4000);
  await weir.advance('31d');
  expect((await weir.peek('a')).remaining).toBe(1000);
});

test('a permit stays held for a month, until it is released', async () => {
  const weir = await manual({ limits: { jobs: { concurrency: 1 } } });
  const [permit, other] = [await weir.permit('jobs'), weir.connect()];
  await weir.advance('31d');
  expect((await other.permit('jobs')).allowed).toBe(false);
  await permit.release();
  await weir.advance('1s');
  expect((await other.permit('jobs')).allowed).toBe(true);
});

test('a ban ends', async () => {
  const ban = { after: 2, within: '1m', for: '1d' };
  const weir = await manual({
    limits: { a: { limit: 1, per: '1m' } },
    policies: { p: { trustedProxies: 'none', limits: [{ rule: 'a', by: ['ip'], ban }] } },
  });
  const ask = async () =>
    (await weir.gate({ method: 'GET', path: '/', address: '192.0.2.1', header: () => undefined })).allowed;
  for (let i = 0; i < 5; i++) await ask();
  await weir.advance('23h');
  expect(await ask()).toBe(false);
  await weir.advance('2h');
  expect(await ask()).toBe(true);
});

test('calls time out, the breaker opens for all, and a probe closes it after its open time', async () => {
  const weir = await manual({
    breakers: { pay: { failureRate: '50%', minCalls: 2, openFor: '1h', probes: 1, timeout: '2s' } },
  });
  const other = weir.connect();
  const calls = [1, 2].map(() => watch(weir.protect('pay', () => new Promise(() => {}))));
  await weir.advance(1900);
  expect(calls).toEqual([{}, {}]);
  await weir.advance(200);
  expect(calls).toEqual([{ value: 'timeout' }, { value: 'timeout' }]);
  await weir.advance('40m');
  expect(other.breakerState('pay')).toBe('open');
  await weir.advance('40m');
  expect(await other.protect('pay', () => 1)).toBe(1);
  await weir.advance('1s');
  expect(weir.breakerState('pay')).toBe('closed');
});

test('an advance is not taken for a blocked event loop', async () => {
  const weir = await manual({ system: { eventLoopDelay: '1s' } });
  weir.admit();
  await weir.advance('31d');
  expect(Array.from({ length: 50 }, () => weir.admit().allowed)).not.toContain(false);
});

test('bad options and durations are refused by name', async () => {
  const weir = await manual({});
  for (const bad of ['soon', '', -1, Number.NaN, Number.POSITIVE_INFINITY, undefined])
    await expect(weir.advance(bad as never)).rejects.toThrow(/advance takes milliseconds/);
  await expect(embed({}, { clock: 'fake' } as never)).rejects.toThrow(/clock must be 'manual'/);
  await expect(embed({}, { clok: 'manual' } as never)).rejects.toThrow(/clok/);
  const real = await embed({});
  await expect(real.advance('1s')).rejects.toThrow(/needs a manual clock/);
  await real.close();
});

test('rules may come from a file URL, and what is neither rules nor a file is refused', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'weir-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'weir.yaml'), 'limits: { a: { limit: 2, per: 1h } }');
  const weir = await embed(pathToFileURL(join(folder, 'weir.yaml')), null as never);
  onTestFinished(() => weir.close());
  expect((await weir.acquire('a')).remaining).toBe(1);
  for (const bad of [undefined, Promise.resolve({}), new Map(), new URL('https://example.invalid/weir.yaml')])
    await expect(embed(bad as never)).rejects.toThrow(/embed takes rules, or the path/);
});

test.each(['before', 'after'])("it follows Vitest's fake timers, installed %s embed", async (when) => {
  onTestFinished(() => void vi.useRealTimers());
  if (when === 'before') vi.useFakeTimers();
  const weir = await embed({ limits: { a: { limit: 40, per: '40s', burst: 40 } } });
  if (when === 'after') vi.useFakeTimers();
  for (let i = 0; i < 40; i++) expect((await weir.acquire('a')).allowed).toBe(true);
  expect((await weir.acquire('a')).allowed).toBe(false);
  await vi.advanceTimersByTimeAsync(1000);
  expect(await weir.acquire('a')).toMatchObject({ allowed: true, degraded: false });
  await weir.close();
});

test.each([[undefined], [['Date']], [['Date', 'setTimeout', 'clearTimeout', 'setInterval', 'clearInterval']]])(
  'it follows a fake date that is set forward, and never back, with %j faked',
  async (toFake) => {
    onTestFinished(() => void vi.useRealTimers());
    vi.useFakeTimers(toFake && ({ toFake } as never));
    const weir = await embed({ limits: { a: { limit: 1, per: '30d' } } });
    const allowedAfter = async (days) => {
      vi.setSystemTime(Date.now() + days * 86_400_000);
      return (await weir.acquire('a')).allowed;
    };
    const allowed: boolean[] = [];
    for (const days of [0, 29, 2, -100, 29, 2]) allowed.push(await allowedAfter(days));
    expect(allowed).toEqual([true, false, true, false, false, true]);
    await weir.close();
  },
);

test.each(['before', 'after'])("it follows node:test's fake timers, installed %s the import", async (when) => {
  const script = `(async () => {
    const { mock } = require('node:test');
    if (${when === 'before'}) mock.timers.enable();
    const { embed } = await import('weir/server');
    if (${when === 'after'}) mock.timers.enable();
    const weir = await embed({ limits: { a: { limit: 40, per: '40s', burst: 40 } } });
    for (let i = 0; i < 40; i++) await weir.acquire('a');
    const refused = await weir.acquire('a');
    mock.timers.tick(1000);
    console.log(refused.allowed, (await weir.acquire('a')).allowed);
    await weir.close();
  })()`;
  expect((await promisify(execFile)(process.execPath, ['-e', script])).stdout).toBe('false true\n');
});

test('a change to what is no plain object is refused, and the rules stay', async () => {
  const weir = await manual({ limits: { a: { limit: 2, per: '1h' } } });
  for (const bad of [Promise.resolve({}), new Map(), new URL('file:///weir.yaml')])
    await expect(weir.changeRules(bad as never)).rejects.toThrow(/must be a plain object, not a (Promise|Map|URL)/);
  expect((await weir.acquire('a')).allowed).toBe(true);
});

test('a listener hears of a trip while queueMicrotask is faked, as Jest fakes it', async () => {
  const weir = await manual({ breakers: { db: { consecutiveFailures: 1 } } });
  onTestFinished(() => void vi.useRealTimers());
  vi.useFakeTimers({ toFake: ['queueMicrotask'] });
  const opened = new Promise((resolve) => weir.onTransition(({ to }) => resolve(to)));
  await weir.protect('db', () => Promise.reject(new Error('down')), { fallback: () => {} });
  expect(await opened).toBe('open');
});
