import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { WindowPlan } from '../../core/leases/window-plan.js';
import { applySteps } from '../../core/limits/apply-steps.js';
import { compileLimit } from '../../core/limits/limit.js';
import { BoundedTable } from '../../core/limits/memory-table/table.js';
import { Renewal } from '../../proto/gen/weir/v1/limiter.js';
import { embed } from '../../server/index.js';
import { admitted } from '../rig/stage.js';

const WINDOWS = ['sliding-window', 'fixed-window'] as const;

async function manual(api, others = {}) {
  const weir = await embed({ limits: { api, ...others } }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  // To the start of a fixed window.
  await weir.advance(3_600_000 - ((await weir.acquire('api', 'clock')).chargedAt % 3_600_000));
  return weir;
}

/** Calls 100 times a second, and returns how many of the calls were decided at once. */
async function steady(weir, calls: number, client = weir) {
  let local = 0;
  for (let i = 0; i < calls; i++) {
    const decision = client.tryLocal('api', 'a');
    if (decision) local++;
    expect((decision ?? (await client.acquire('api', 'a'))).allowed).toBe(true);
    await weir.advance(10);
  }
  return local;
}

const remaining = async (weir) => (await weir.peek('api', 'a', { cost: 0 })).remaining;

test.each(WINDOWS)('a busy key of a %s is leased, and what was not spent comes back', async (algorithm) => {
  const weir = await manual({ limit: 60_000, per: '1m', algorithm });
  expect(await steady(weir, 300)).toBeGreaterThan(290);
  expect(await weir.acquire('api', 'a')).toMatchObject({ remaining: 60_000 - 301 });
  await weir.advance('3s');
  expect(await remaining(weir)).toBe(60_000 - 301);
});

test.each([
  ['mode: exact', { limit: 60_000, per: '1m', mode: 'exact' }],
  ['a period over an hour', { limit: 1e9, per: '61m' }],
  ['a sliding log', { limit: 60_000, per: '1m', algorithm: 'sliding-log' }],
  ['a key that is asked at over half its rate', { limit: 9000, per: '1m' }],
])('%s is left to the store', async (_, rule) => {
  const weir = await manual(rule);
  // Until its demand is known, and any first tokens have expired.
  await steady(weir, 150);
  expect(await steady(weir, 200)).toBe(0);
});

test('mode: leased on a window of over an hour is an error', async () => {
  const api = { limit: 1e9, per: '2h', algorithm: 'sliding-window', mode: 'leased' } as const;
  await expect(embed({ limits: { api } })).rejects.toThrow('leased applies to a window of up to 1h');
});

test.each(WINDOWS)('a lone caller gets the whole of a leased %s, to the token', async (algorithm) => {
  const weir = await manual({ limit: 30_000, per: '1m', algorithm });
  await steady(weir, 100);
  expect(await admitted(31_000, () => weir.acquire('api', 'a'))).toBe(30_000 - 100);
});

test("a call that needs the caller's own stock too is admitted", async () => {
  const weir = await manual({ limit: 30_000, per: '1m' });
  await steady(weir, 100);
  expect((await weir.acquire('api', 'a', { cost: 30_000 - 100 })).allowed).toBe(true);
  expect((await weir.acquire('api', 'a')).allowed).toBe(false);
});

test.each([
  ['mode: exact', { mode: 'exact' }],
  ['a sliding log', { algorithm: 'sliding-log' }],
])('a change to %s gives the stock back', async (_, change) => {
  const weir = await manual({ limit: 60_000, per: '1m' });
  await steady(weir, 100);
  await weir.changeRules({ limits: { api: { limit: 60_000, per: '1m', ...change } } });
  await weir.advance('3s');
  expect(await remaining(weir)).toBe(60_000 - 100);
});

test("what the store says of a costly call corrects `remaining`, and the caller's own stock refuses nothing", async () => {
  const weir = await manual({ limit: 30_000, per: '1m' });
  await steady(weir, 100);
  await weir.acquire('api', 'a', { cost: 20_000 });
  expect((await weir.acquire('api', 'a')).remaining).toBe(9899);
  expect((await weir.acquire('api', 'a', { cost: 9899 })).allowed).toBe(true);
});

test.each([
  ['sliding-window', 60_000],
  ['fixed-window', 58_770],
])('a leased decision on a %s tells when its usage ends', async (algorithm, resetMs) => {
  const weir = await manual({ limit: 60_000, per: '1m', algorithm });
  await steady(weir, 123);
  expect(Math.abs(weir.tryLocal('api', 'a').resetMs - resetMs)).toBeLessThanOrEqual(1);
});

test("a charge that is dated ahead does not move the key's clock when its rule changes", async () => {
  const weir = await manual({ limit: 30_000, per: '1m' });
  await weir.advance(58_500);
  await steady(weir, 90);
  await weir.acquire('api', 'a', { cost: 29_000 });
  await weir.changeRules({ limits: { api: { limit: 30_000, per: '1m', algorithm: 'fixed-window' } } });
  expect((await weir.acquire('api', 'a', { cost: 29_000 })).allowed).toBe(false);
});

test.each([{}, { mode: 'exact' }, { algorithm: 'fixed-window' }, { algorithm: 'sliding-log' }])(
  'leased tokens count for one period more, and no longer, once it is cut short with %o',
  async (change) => {
    const weir = await manual({ limit: 60_000, per: '1m' });
    await steady(weir, 200);
    await weir.changeRules({ limits: { api: { limit: 30, per: '100ms', ...change } } });
    await weir.advance(1);
    expect(await remaining(weir)).toBe(0);
    await weir.advance(101);
    await steady(weir, 120);
  },
);

test('an owner takes back the stock of a holder that stalled, but none from before a reset', () => {
  const limit = compileLimit('api', { limit: 3e6, per: '1h' });
  const refundAfter = (event) => {
    const [plan, refunds] = [new WindowPlan(limit, 'a'), []];
    plan.report('holder', 1, Renewal.fromPartial({ demand: 100 }), 5000);
    const draw = plan.draw(5000);
    plan.distribute(applySteps(new BoundedTable(10), [draw], 5000)[0]);
    const { tokens, chargedAt } = plan.collect('holder', 5000);
    event(plan);
    plan.report('holder', 2, Renewal.fromPartial({ returnedLots: [{ tokens, chargedAt }] }), 9000);
    plan.moveRefunds(refunds);
    return refunds.map(({ cost }) => -cost / tokens);
  };
  expect(refundAfter((plan) => plan.expire(9000))).toEqual([1]);
  expect(refundAfter((plan) => plan.reset())).toEqual([]);
});

test('a key stays leased through a change to a token bucket and back', async () => {
  const weir = await manual({ limit: 60_000, per: '1m' });
  for (const change of [{}, { burst: 60_000 }, {}]) {
    await weir.changeRules({ limits: { api: { limit: 60_000, per: '1m', ...change } } });
    expect(await steady(weir, 100)).toBeGreaterThan(80);
  }
});

test('with mixed costs, settlements and refused requests, the key is charged what was admitted', async () => {
  const call = fc.record({
    client: fc.nat(2),
    cost: fc.constantFrom(1, 1, 2, 9),
    kind: fc.constantFrom('plain', 'plain', 'settled', 'refused'),
    pauseMs: fc.constantFrom(1, 1, 5, 5, 20, 20, 450),
  });
  const holds = async (algorithm, calls) => {
    const weir = await manual({ limit: 600_000, per: '1m', algorithm }, { shut: { limit: 0, per: '1s' } });
    const clients = [weir, weir.connect(), weir.connect()];
    let charged = 0;
    for (const [i, { client, cost, kind, pauseMs }] of calls.entries()) {
      const checks = [{ rule: 'api', key: 'a', cost }, ...(kind === 'refused' ? [{ rule: 'shut', key: `${i}` }] : [])];
      const decision = await clients[client].acquireAll(checks);
      if (kind === 'settled') await clients[client].settle(decision, 1);
      if (decision.allowed) charged += kind === 'settled' ? 1 : cost;
      await weir.advance(pauseMs);
    }
    await weir.advance('3s');
    expect(600_000 - (await remaining(weir))).toBe(charged);
  };
  const calls = fc.array(call, { minLength: 150, maxLength: 200 });
  await fc.assert(fc.asyncProperty(fc.constantFrom(...WINDOWS), calls, holds), {
    numRuns: 30,
    seed: 1,
    endOnFailure: true,
  });
});
