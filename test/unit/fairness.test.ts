import { expect, onTestFinished, test, vi } from 'vitest';
import { MAX_TENANTS } from '../../core/fairness/line.js';
import { embed } from '../../server/index.js';
import { admitted } from '../rig/stage.js';

const RATES = ['token-bucket', 'leaky-bucket', 'sliding-window', 'sliding-log', 'fixed-window'];
const PRIORITIES = { paid: '90%', batch: '10%' };

async function setUp(api) {
  // Where a window's slots begin depends on the date.
  vi.setSystemTime('2026-01-01T00:00:00.300Z');
  const weir = await embed({ limits: { api, other: { limit: 2, per: '1h' } } }, { clock: 'manual' });
  let running = true;
  onTestFinished(() => {
    running = false;
    vi.useRealTimers();
    return weir.close();
  });
  /** Callers that each wait for one call after another. Counts the tokens that they get. */
  const waiters = (client, count, options) => {
    const got = { tokens: 0 };
    const loop = async () => {
      for (let allowed = true; running && allowed; got.tokens += allowed ? (options.cost ?? 1) : 0) {
        ({ allowed } = await client.acquire('api', 'k', { maxWaitMs: 600_000, ...options }));
      }
    };
    for (let i = 0; i < count; i++) loop().catch(() => {});
    return got;
  };
  /** Each poller is `[client, calls in each step, options]`. Gives the tokens that each got. */
  const poll = async (ms, stepMs, ...pollers) => {
    const got = pollers.map(() => 0);
    for (let at = 0; at < ms; at += stepMs) {
      for (const [i, [client, calls, options]] of pollers.entries()) {
        got[i] += (options.cost ?? 1) * (await admitted(calls, () => client.acquire('api', 'k', options)));
      }
      await weir.advance(stepMs);
    }
    return got;
  };
  /** The tokens that each of these gets over `ms`, after a time to settle. */
  const measure = async (ms, ...counts) => {
    await weir.advance(6000);
    const before = counts.map(({ tokens }) => tokens);
    await weir.advance(ms);
    return counts.map(({ tokens }, i) => tokens - before[i]);
  };
  return { weir, far: weir.connect(), waiters, poll, measure };
}

function expectNear(got, wanted, tolerance = 0.05) {
  for (const [i, tokens] of got.entries()) expect(Math.abs(tokens / wanted[i] - 1), `${got}`).toBeLessThan(tolerance);
}

test('a client that polls for large calls gets half of a bucket that another overloads', async () => {
  const { weir, far, poll } = await setUp({ limit: 2000, per: '1s', burst: 2000 });
  const pollers = [
    [weir, 6, { cost: 20 }],
    [far, 1, { cost: 400 }],
  ];
  await poll(3000, 20, ...pollers);
  expectNear(await poll(10_000, 20, ...pollers), [10_000, 10_000]);
});

test('so does one that waits for them', async () => {
  const { weir, far, poll, waiters } = await setUp({ limit: 2000, per: '1s', burst: 2000 });
  const large = waiters(far, 1, { cost: 400 });
  await poll(3000, 20, [weir, 6, { cost: 20 }]);
  const before = large.tokens;
  const [small] = await poll(10_000, 20, [weir, 6, { cost: 20 }]);
  expectNear([small, large.tokens - before], [10_000, 10_000]);
});

test.each(RATES)('a large call gets its turn among another client’s small waiters: %s', async (algorithm) => {
  const { weir, far, waiters } = await setUp({ limit: 100, per: '1s', algorithm });
  waiters(weir, 5, {});
  await weir.advance(1500);
  const answers = [];
  far.acquire('api', 'k', { cost: 50, maxWaitMs: 15_000 }).then((answer) => answers.push(answer));
  await weir.advance(1100);
  expect(answers).toMatchObject([{ allowed: true, cost: 50 }]);
});

test.each(RATES)('two paid waiters get their share beside thirty batch ones: %s', async (algorithm) => {
  const { weir, far, waiters, measure } = await setUp({ limit: 20, per: '1s', algorithm, priorities: PRIORITIES });
  const counts = [waiters(far, 2, { priority: 'paid' }), waiters(weir, 30, {})];
  expectNear(await measure(20_000, ...counts), [360, 40], 0.11);
});

test.each(RATES)('tenants share evenly in tokens, however many callers and clients each has: %s', async (algorithm) => {
  const { weir, far, waiters, measure } = await setUp({ limit: 150, per: '1s', algorithm });
  const counts = [
    waiters(weir, 40, { tenant: 'many' }),
    waiters(far, 40, { tenant: 'many' }),
    // A paced call takes time, so one caller alone could not ask for its share.
    waiters(weir, algorithm === 'leaky-bucket' ? 8 : 1, { tenant: 'few' }),
    waiters(weir, 1, { tenant: 'large', cost: 10 }),
  ];
  const [here, there, ...others] = await measure(10_000, ...counts);
  expectNear([here + there, ...others], [500, 500, 500]);
});

test('an idle share is lent at once, and a share of 0% gets only what is left', async () => {
  const { weir, far, waiters, measure } = await setUp({
    limit: 50,
    per: '1s',
    burst: 50,
    priorities: { paid: '100%', spare: '0%' },
  });
  expect(await admitted(60, () => weir.acquire('api', 'k'))).toBe(50);
  const spare = waiters(weir, 3, {});
  expectNear(await measure(2000, spare), [100]);
  const paid = waiters(far, 2, { priority: 'paid' });
  const [toPaid, toSpare] = await measure(2000, paid, spare);
  expectNear([toPaid], [100]);
  expect(toSpare).toBe(0);
});

test('a settlement counts towards its tenant’s share', async () => {
  const { weir, far, waiters, measure } = await setUp({ limit: 1000, per: '1s', burst: 200 });
  const low = { tokens: 0 };
  const underestimate = async () => {
    const decision = await far.acquire('api', 'k', { cost: 1, tenant: 'low', maxWaitMs: 60_000 });
    await far.settle(JSON.parse(JSON.stringify(decision)), 20);
    low.tokens += 20;
  };
  const loop = () => underestimate().then(loop, () => {});
  loop();
  expectNear(await measure(6000, low, waiters(weir, 4, { tenant: 'honest', cost: 20 })), [3000, 3000]);
});

test.each(RATES)('a cancelled wait costs nothing, and the next takes its place: %s', async (algorithm) => {
  const { weir, far } = await setUp({ limit: 4, per: '1m', algorithm });
  await weir.acquire('api', 'k', { cost: 4 });
  const abort = new AbortController();
  const quitter = weir.acquire('api', 'k', { cost: 4, maxWaitMs: 600_000, signal: abort.signal }).catch((why) => why);
  await weir.advance(10);
  const answers = [];
  far.acquire('api', 'k', { cost: 4, maxWaitMs: 600_000 }).then((answer) => answers.push(answer));
  await weir.advance(10);
  abort.abort('gone');
  expect(await quitter).toBe('gone');
  await weir.advance(60_500);
  expect(answers).toMatchObject([{ allowed: true }]);
});

test('a wait that those ahead make hopeless is refused at once, with the time that it would take', async () => {
  const { weir, far } = await setUp({ limit: 10, per: '10s', burst: 10 });
  await weir.acquire('api', 'k', { cost: 10 });
  const ahead = Array.from({ length: 20 }, () => weir.acquire('api', 'k', { tenant: 't', maxWaitMs: 60_000 }));
  await weir.advance(1);
  const late = await far.acquire('api', 'k', { tenant: 't', maxWaitMs: 5000 });
  expect(late.allowed).toBe(false);
  expect(late.retryAfterMs).toBeGreaterThan(20_000);
  const other = far.acquire('api', 'k', { tenant: 'other', maxWaitMs: 5000 });
  await weir.advance(22_000);
  expect(await admitted(21, (i) => [other, ...ahead][i])).toBe(21);
});

test('a released permit goes at once to the tenant that holds the fewest, in any client', async () => {
  const { weir, far } = await setUp({ concurrency: 4 });
  const held = await Promise.all([1, 2, 3, 4].map(() => weir.permit('api', 'k', { tenant: 'busy' })));
  const order = [];
  const wait = (client, tenant) =>
    client.permit('api', 'k', { tenant, maxWaitMs: 60_000 }).then(({ allowed }) => allowed && order.push(tenant));
  for (let i = 0; i < 4; i++) wait(weir, 'busy');
  await weir.advance(4000);
  for (let i = 0; i < 4; i++) wait(far, 'quiet');
  await weir.advance(10);
  for (const permit of held.slice(0, 2)) await permit.release();
  await weir.advance(0);
  expect(order).toEqual(['quiet', 'quiet']);
});

test.each(['token-bucket', 'sliding-window'])('after a pause, waiters go at the rule’s pace: %s', async (algorithm) => {
  const { weir, far } = await setUp({ limit: 10, per: '1s', algorithm });
  await weir.pause('api', 'k', 5000);
  let gone = 0;
  for (let i = 0; i < 10; i++) [weir, far][i % 2].acquire('api', 'k', { maxWaitMs: 60_000 }).then(() => gone++);
  await weir.advance(4999);
  expect(gone).toBe(0);
  await weir.advance(451);
  expect(gone).toBe(5);
  await weir.advance(500);
  expect(gone).toBe(10);
});

test('a waiter on several keys is charged to all or none', async () => {
  const { weir } = await setUp({ limit: 1, per: '1s', burst: 1 });
  const checks = ['api', 'other'].map((rule) => ({ rule, key: 'k' }));
  const decisions = Promise.all([1, 2, 3].map(() => weir.acquireAll(checks, { maxWaitMs: 10_000 })));
  await weir.advance(2001);
  expect((await decisions).map(({ allowed }) => allowed)).toEqual([true, true, false]);
  expect(await weir.peek('api', 'k')).toMatchObject({ allowed: true, used: 0 });
});

test('past the bound on tenants, a waiter is refused at once and a call that fits is not', async () => {
  const { weir } = await setUp({ limit: 2 * MAX_TENANTS, per: '1m', mode: 'exact', priorities: PRIORITIES });
  await weir.acquire('api', 'k', { cost: MAX_TENANTS - 1, tenant: 't0' });
  expect(await admitted(MAX_TENANTS + 1, (i) => weir.acquire('api', 'k', { tenant: `t${i}` }))).toBe(MAX_TENANTS + 1);
  expect((await weir.acquire('api', 'k', { tenant: 'new', maxWaitMs: 600_000 })).allowed).toBe(false);
});

test('a bad tenant or an unknown priority is an error that charges nothing', async () => {
  const { weir } = await setUp({ limit: 5, per: '1m', priorities: PRIORITIES });
  await expect(weir.acquire('api', 'k', { priority: 'gold' })).rejects.toThrow(
    'unknown priority "gold"; the rule "api" has the priorities paid, batch',
  );
  await expect(weir.acquire('api', 'k', { tenant: 7, maxWaitMs: 10 })).rejects.toThrow('tenant must be a string');
  expect((await weir.peek('api', 'k')).used).toBe(0);
  expect((await weir.acquire('other', 'k', { priority: 'gold' })).allowed).toBe(true);
});
