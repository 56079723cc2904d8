// A retry time is true: with no other traffic, a call made after it passes, and one made well before does not.
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { combine, decisionOf } from '../../core/limits/decision.js';
import { ALGORITHMS, compileLimit } from '../../core/limits/limit.js';
import { CHARGE, join, PEEK, SETTLE, step } from '../../core/limits/step.js';
import { embed } from '../../server/index.js';
import { startRedis } from '../rig/servers.js';
import { admitted, leased, Stage } from '../rig/stage.js';
import { ManualStoreClock, memoryStore, redisStore } from '../rig/stores.js';

const stage = new Stage();
const clock = new ManualStoreClock();
const stores = {
  memory: stage.keep(memoryStore(clock)),
  Redis: stage.keep(await redisStore((await startRedis()).url, clock)),
};
afterAll(() => stage.close());
let runs = 0;

describe.each(Object.keys(stores))('in %s', (name) => {
  const store = stores[name];
  const spec = fc.record({
    algorithm: fc.constantFrom(...ALGORITHMS),
    limit: fc.constantFrom(3, 10, 60),
    per: fc.constantFrom('250ms', '1s', '1m', '30d'),
    burst: fc.constantFrom(undefined, 3, 50),
    warmUp: fc.constantFrom(undefined, undefined, '700ms', '5s', '1h'),
  });
  const call = fc.record({
    gapMs: fc.constantFrom(0, 0, 1, 40, 300, 2000),
    costs: fc.array(fc.tuple(fc.nat(1), fc.constantFrom(1, 1, 2, 3, 9, 40)), { minLength: 1, maxLength: 3 }),
    patienceMs: fc.constantFrom(Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY, 100),
    debt: fc.constantFrom(0, 0, 0, 25),
  });

  test('retry times hold for every algorithm, field and cost', async () => {
    let refusals = 0;
    const holds = async (specs, calls) => {
      const limits = specs.map((each) => compileLimit(`r${runs++}`, each));
      clock.elapsed = 0;
      for (const { gapMs, costs, patienceMs, debt } of calls) {
        const ask = async (operation) => {
          const steps = join(costs.map(([rule, cost]) => step(limits[rule], 'k', operation, cost, patienceMs)));
          const verdicts = await store.apply(steps);
          return combine(steps.map((s, i) => decisionOf(s, verdicts[i], true)));
        };
        clock.elapsed += gapMs;
        if (debt) await store.apply([step(limits[0], 'k', SETTLE, debt)]);
        const { allowed, retryAfterMs } = await ask(CHARGE);
        // Checks on one key of a leaky bucket queue behind each other, which no wait shortens.
        const queued = patienceMs === 100 && new Set(costs.map(([rule]) => rule)).size < costs.length;
        if (allowed || retryAfterMs === undefined || queued) continue;
        refusals++;
        const now = clock.elapsed;
        clock.elapsed = now + retryAfterMs;
        expect((await ask(PEEK)).allowed, `after ${retryAfterMs} ms`).toBe(true);
        clock.elapsed = now + Math.max(0, 0.97 * retryAfterMs - 2);
        expect((await ask(PEEK)).allowed, `before ${retryAfterMs} ms`).toBe(false);
        clock.elapsed = now;
      }
    };
    const property = fc.asyncProperty(fc.tuple(spec, spec), fc.array(call, { maxLength: 20, size: 'max' }), holds);
    await fc.assert(property, { seed: 1, numRuns: name === 'memory' ? 3000 : 200 });
    expect(refusals).toBeGreaterThan(300);
  });

  test.each(['token-bucket', 'leaky-bucket'])(
    'a drained %s that is cut goes on at its new rate at once',
    async (algorithm) => {
      const rule = `r${runs++}`;
      const [big, small] = [100, 10].map((limit) =>
        compileLimit(rule, { limit, per: '1s', burst: 2 * limit, algorithm }),
      );
      const ask = async (limit, key, operation, cost) => (await store.apply([step(limit, key, operation, cost)]))[0];
      for (const key of ['a', 'in debt']) await ask(big, key, CHARGE, 200);
      await ask(big, 'in debt', SETTLE, 20);
      expect(await ask(small, 'a', CHARGE, 1)).toMatchObject({ fits: false, waitMs: 100 });
      expect((await ask(big, 'a', PEEK, 1)).remaining).toBe(0);
      expect((await ask(big, 'in debt', CHARGE, 1)).waitMs).toBe(210);
      clock.elapsed += 1000;
      expect(await ask(small, 'a', CHARGE, 10)).toMatchObject({ fits: true, remaining: 0 });
    },
  );
});

describe('a refusal that a client remembers', () => {
  const limits = {
    soon: { limit: 1, per: '10m' },
    late: { limit: 1, per: '1h' },
    bucket: { limit: 1, per: '1m', burst: 100 },
    window: { limit: 10, per: '1h' },
    busy: { limit: 1000, per: '1s', burst: 1000 },
  };
  const minutes = ({ retryAfterMs }) => Math.round(retryAfterMs / 60_000);

  test('does not hide a longer one in the same request', async () => {
    const weir = stage.keep(await embed({ limits }));
    const both = (key) => weir.acquireAll(['soon', 'late'].map((rule) => ({ rule, key })));
    for (const key of ['a', 'b']) await both(key);
    await weir.acquire('soon', 'b');
    for (const key of ['a', 'a', 'a', 'b', 'b']) expect(minutes(await both(key))).toBe(60);
  });

  test('is not given for another cost', async () => {
    const weir = stage.keep(await embed({ limits }));
    await weir.acquire('bucket', 'a', { cost: 100 });
    for (const cost of [1, 50, 1, 50]) expect(minutes(await weir.acquire('bucket', 'a', { cost }))).toBe(cost);
  });

  test('charges nothing to the checks that it has to ask about', async () => {
    const weir = stage.keep(await embed({ limits }));
    await leased(weir, 'busy', 'a');
    await admitted(2, () => weir.acquire('soon', 'a'));
    const checks = ['soon', 'window', 'busy'].map((rule) => ({ rule, key: 'a' }));
    for (let i = 0; i < 3; i++) {
      const decision = await weir.acquireAll(checks);
      expect(decision.checks).toMatchObject([{ allowed: false }, { remaining: 10, chargedAt: 0 }, { allowed: true }]);
    }
    expect((await weir.peek('window', 'a')).remaining).toBe(10);
  });
});
