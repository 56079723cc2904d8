import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { Match } from '../../core/policies/match.js';
import { readPath } from '../../core/policies/path.js';
import { SyncRequest, type SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { Grant } from '../../server/access/grant.js';
import { Nodes } from '../conformance/nodes.js';
import { ManualTime } from '../conformance/time.js';
import { runs } from '../rig/arbitraries.js';

const RULES = {
  limits: {
    login: { limit: 2, per: '1m', overrides: { '192.0.2.50': { limit: 9 } } },
    jobs: { limit: 1, per: '1s', burst: 1, mode: 'exact' },
    paced: { limit: 1, per: '1s', burst: 5, algorithm: 'leaky-bucket' },
    exports: { concurrency: 2, expiresAfter: '9s' },
    secret: { limit: 100, per: '1s', burst: 500 },
  },
  breakers: { payments: { failures: 4, openFor: '2s', timeout: '1s', limit: 'login' } },
  policies: {
    site: {
      trustedProxies: '10.0.0.0/8',
      allow: '192.0.2.7',
      deny: '192.0.2.9',
      limits: [{ rule: 'login', by: 'ip', message: 'No.' }],
    },
    'secret-site': {
      user: { header: 'X-Secret' },
      match: { route: '/secret' },
      limits: [{ rule: 'secret', by: 'user' }],
    },
  },
};

async function open(grant?) {
  const time = new ManualTime();
  const nodes = new Nodes(['a'], time);
  nodes.setRules(RULES);
  await time.idle();
  const stream = () => {
    const messages: SyncResponse[] = [];
    const write = (message, taken) => {
      messages.push(message);
      queueMicrotask(taken);
    };
    const caller = { name: 'test', role: 'client', address: 'here', grant };
    const listener = nodes.at('a').accept({ thin: true, unsent: 0, write, close() {} }, caller);
    let id = 0;
    const send = async (calls, more = {}) => {
      listener.message(SyncRequest.fromPartial({ id: ++id, calls, ...more }));
      await time.idle();
      return messages.findLast((message) => message.id === id);
    };
    const one = async (call) => (await send({ calls: [{ id: 1000, ...call }] })).answers.answers[0];
    return {
      messages,
      listener,
      send,
      one,
      used: async (rule, key) => (await one({ acquire: { peek: true, checks: [{ rule, key }] } })).decision.used,
      pushed: () => messages.flatMap(({ id, answers }) => (id === 0 && answers ? answers.answers : [])),
    };
  };
  const wait = async (ms) => {
    for (const end = time.now + ms; time.now < end; ) await time.step(end);
  };
  return { ...stream(), stream, wait, nodes, time };
}

const take = (id, rule, key, more = {}) => ({ id, acquire: { checks: [{ rule, key }], ...more } });

describe('a thin stream', () => {
  test('is told a summary, and a new one when the rules change', async () => {
    const { messages, nodes, time } = await open();
    const { rules, summary } = messages[0];
    expect(rules).toBe('');
    expect(summary.limits).toMatchObject([
      { rule: 'login', capacity: 2, holdMs: 60_000, bucket: false, leased: false, onFailure: 'local' },
      { rule: 'jobs', leased: false },
      { rule: 'paced' },
      { rule: 'exports', renewMs: 3000 },
      { rule: 'secret', capacity: 500, holdMs: 5000, bucket: true, leased: true },
    ]);
    expect(summary.breakers).toMatchObject([{ failures: 4, openMs: 2000, timeoutMs: 1000, limit: 'login' }]);
    expect(summary.headers).toEqual(expect.arrayContaining(['x-forwarded-for', 'x-secret']));
    nodes.setRules({ limits: { other: { limit: 1, per: '1s' } } });
    await time.idle();
    expect(messages.at(-1).summary.limits).toMatchObject([{ rule: 'other' }]);
  });

  test('gets an answer to each call, and one bad call spoils no other', async () => {
    const { send } = await open();
    const calls = [take(1, 'login', 'alice'), take(2, 'absent', 'k'), take(3, 'login', '192.0.2.50'), { id: 4 }];
    const [plain, unknown, overridden, empty] = (await send({ calls })).answers.answers;
    expect([plain.decision.remaining, plain.decision.summary]).toEqual([1, undefined]);
    expect([unknown.fault.code, empty.fault.code]).toEqual(['unknown-rule', 'invalid-argument']);
    expect(overridden.decision.summary).toMatchObject({ capacity: 9 });
  });

  test.for([
    [
      'too many calls',
      { calls: Array.from({ length: 1025 }, (_, i) => take(i + 1, 'login', 'alice')) },
      {},
      'invalid-argument',
    ],
    ['a call with no id', { calls: [take(1, 'login', 'alice'), take(0, 'login', 'alice')] }, {}, 'invalid-argument'],
    ['one id twice', { calls: [take(1, 'login', 'alice'), take(1, 'login', 'alice')] }, {}, 'invalid-argument'],
    ['a deadline that has passed', { calls: [take(1, 'login', 'alice')] }, { notAfter: 1 }, 'late'],
  ])('is charged nothing for a request with %s', async ([, calls, more, code]) => {
    const { send, used } = await open();
    expect((await send(calls, more)).fault.code).toBe(code);
    expect(await used('login', 'alice')).toBe(0);
  });

  test('is charged nothing for calls that it leaves before their answer', async () => {
    const { listener, stream, time } = await open();
    listener.message(SyncRequest.fromPartial({ id: 1, calls: { calls: [take(1, 'exports', 'k')] } }));
    listener.closed();
    await time.idle();
    expect(await stream().used('exports', 'k')).toBe(0);
  });

  test('has a wait and a paced call held, and answered later', async () => {
    const { send, pushed, wait } = await open();
    await send({ calls: [take(1, 'jobs', 'k'), take(2, 'paced', 'k')] });
    const calls = [take(3, 'jobs', 'k', { maxWaitMs: 5000 }), take(4, 'paced', 'k'), take(5, 'login', 'k')];
    expect((await send({ calls })).answers).toMatchObject({ held: [3, 4], answers: [{ id: 5 }] });
    await wait(900);
    expect(pushed().map(({ id }) => id)).toEqual([2]);
    await wait(200);
    expect(
      pushed()
        .map(({ id, decision }) => `${id} ${decision.allowed}`)
        .sort(),
    ).toEqual(['2 true', '3 true', '4 true']);
  });

  test.for(['cancels', 'closes'])('is not charged for a wait if it %s', async (how) => {
    const { send, listener, stream, pushed, wait } = await open();
    await send({ calls: [take(1, 'jobs', 'k')] });
    await send({ calls: [take(2, 'jobs', 'k', { maxWaitMs: 5000 })] });
    if (how === 'cancels') await send({ cancelled: [2] });
    else listener.closed();
    await wait(1100);
    expect([pushed(), await stream().used('jobs', 'k')]).toEqual([[], 0]);
  });

  test('does not go on to wait, and hold a probe, if it cancels while its breaker is being asked', async () => {
    const { send, wait, nodes } = await open();
    const { gate } = nodes.at('a').engine;
    let enter: (entry: object) => void;
    vi.spyOn(gate, 'enterOwn').mockReturnValue(new Promise((resolve) => (enter = resolve)));
    const giveBack = vi.spyOn(gate, 'giveBack');
    await send({ calls: [take(1, 'login', 'k'), take(2, 'login', 'k')] });
    await send({ calls: [take(3, 'login', 'k', { maxWaitMs: 90_000, breaker: { name: 'payments' } })] });
    await send({ cancelled: [3] });
    enter({ allowed: true, probe: 'only' });
    await wait(100);
    expect(giveBack).toHaveBeenCalledOnce();
  });

  test('has the policies applied, and hears of the lists', async () => {
    const { one } = await open();
    const visit = (address, more = {}) =>
      one({ gate: { inputs: { ':method': 'GET', ':path': '/', ':address': address, ...more } } });
    const proxied = () => visit('10.0.0.1', { 'x-forwarded-for': '192.0.2.1' });
    expect(await proxied()).toMatchObject({
      decision: { key: '192.0.2.1' },
      gate: { status: 200, headers: { ratelimit: '"login";r=1;t=60' } },
    });
    await proxied();
    expect((await proxied()).gate).toMatchObject({ status: 429, message: 'No.', retryAfterMs: 60_000 });
    expect((await visit('192.0.2.2', { ':path': '/'.repeat(200_000) })).fault.message).toMatch(/131,?072/);
    expect((await visit('192.0.2.7')).gate).toMatchObject({ status: 200, allowedBy: ['site'] });
    expect((await visit('192.0.2.9')).gate).toMatchObject({ status: 403, deniedBy: 'site' });
  });

  test('with a limited token, sees and uses only its own rules', async () => {
    const { messages, one } = await open(new Grant('team', { use: ['login', 'site'] }));
    expect(JSON.stringify(messages)).not.toMatch(/secret|payments/i);
    expect((await one(take(1, 'secret', 'k'))).fault.code).toBe('unknown-rule');
    expect((await one({ acquire: { breaker: { name: 'payments' } } })).fault.code).toBe('unknown-rule');
    const inputs = { ':method': 'GET', ':path': '/secret', ':address': '192.0.2.1', 'x-secret': 'alice' };
    expect((await one({ gate: { inputs, policies: ['secret-site'] } })).fault.code).toBe('permission-denied');
    expect((await one({ gate: { inputs } })).decision).toMatchObject({ rule: 'login', checks: [] });
  });
});

describe('the patterns of a match', () => {
  const found = (match, inputs) =>
    match.patterns().every(([input, pattern]) => input in inputs && new RegExp(pattern, 'i').test(inputs[input]));
  const route = fc.constantFrom('/', '/*', '/a', '/a/*', '/a/:id', '/:id/b', '/a.b', '/é', '/a b', '/a+(b)');
  const pathOf = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((each) => each.join(''));
  const holds = (match, path) =>
    match.holds({ method: 'GET', path: readPath(path), grpc: false, header: () => undefined });

  test('are found in every path that it holds for', () => {
    const pieces = [
      '/',
      '/a',
      '/A',
      '/b',
      '.b',
      '/..',
      '/.',
      '%61',
      '%2f',
      '%2E',
      ';x',
      '\\',
      '?a',
      '#',
      '%C3%A9',
      '%20b',
      '+(b)',
      'http://h',
    ];
    const property = fc.property(route, pathOf(...pieces), (pattern, path) => {
      const match = new Match({ route: pattern });
      return path === '' || !holds(match, path) || found(match, { ':path': path });
    });
    fc.assert(property, runs(20_000));
  });

  test('are found in no other plain path', () => {
    const property = fc.property(
      route,
      pathOf('/a', '/B', '/ab', '/a.b', '/axb'),
      fc.constantFrom('/', '/b'),
      (pattern, path, end) => {
        const match = new Match({ route: pattern });
        return holds(match, path + end) === found(match, { ':path': path + end });
      },
    );
    fc.assert(property, runs(5000));
  });

  test('cover methods, headers and gRPC', () => {
    const match = new Match({ method: 'GET', header: { 'X-Plan': ['free', 'a.b'] }, grpc: 'shop.Orders/*' });
    const inputs = { ':method': 'head', ':path': '/shop.Orders/Create', ':grpc': '1', 'x-plan': 'pro, Free' };
    expect(found(match, inputs)).toBe(true);
    for (const other of [
      { ':method': 'POST' },
      { ':path': '/shop.Other/Create' },
      { 'x-plan': 'freedom' },
      { 'x-plan': 'axb' },
    ])
      expect(found(match, { ...inputs, ...other })).toBe(false);
  });
});
