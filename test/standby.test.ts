import { afterEach, expect, test } from 'vitest';
import { ALGORITHMS, compileLimit } from '../core/limit.js';
import { CHARGE, step } from '../core/step.js';
import { Levels } from '../server/store/levels.js';
import { Standby } from '../server/store/standby.js';
import { startEtcd, startRedis, until } from './rig/servers.js';
import { admitted, Stage } from './rig/stage.js';
import { ManualClock, memoryStore } from './rig/stores.js';

const stage = new Stage();
afterEach(() => stage.close());

test('when Redis dies, owners go on from the levels that any node last heard', async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  const algorithms = ALGORITHMS.filter((algorithm) => algorithm !== 'leaky-bucket');
  const limits = Object.fromEntries(algorithms.map((algorithm) => [algorithm, { limit: 10, per: '10y', algorithm }]));
  const nodes = await Promise.all(
    [1, 2].map(() => stage.node({ rules: { limits }, redis: redis.url, etcd: etcd.url })),
  );
  await until('both own shards', () =>
    nodes.every((n) => n.status().members.filter((m) => m.shards === 64).length === 2),
  );
  const weir = await stage.client(nodes[0].address);
  const checks = algorithms.flatMap((rule) => ['a', 'b', 'c', 'd'].map((key) => [rule, key]));
  for (const [rule, key] of checks) await weir.acquire(rule, key, { cost: 7 });
  await redis.stop();
  for (const [rule, key] of checks) expect(await admitted(10, () => weir.acquire(rule, key)), rule).toBe(3);
});

test.each([
  [{ limit: 600, burst: 10 }, 5000],
  [{ limit: 600, burst: 10 }, 700],
  [{ limit: 600, burst: 600 }, 3000],
  [{ limit: 600 }, 3000],
  [{ limit: 600, algorithm: 'fixed-window' }, 7000],
])('%j, with Redis coming and going every %i ms, admits at most one extra burst a period', async (spec, flapMs) => {
  const limit = compileLimit('r', { per: '1m', ...spec });
  const clock = new ManualClock();
  const [steady, redis, memory] = [1, 2, 3].map(() => stage.keep(memoryStore(clock)));
  const [standby, levels] = [new Standby(memory), new Levels()];
  const steps = Array.from({ length: 4 }, () => step(limit, 'k', CHARGE, 1));
  const fitting = (verdicts) => verdicts.filter((v) => v.fits).length;
  let [allowed, actual] = [0, 0];
  for (; clock.elapsed < 180_000; clock.elapsed += 100) {
    allowed += fitting(await steady.apply(steps));
    if (Math.floor(clock.elapsed / flapMs) % 2 === 0) {
      const verdicts = await redis.apply(steps);
      levels.remember(steps, verdicts, clock.now());
      actual += fitting(verdicts);
    } else {
      for (const level of levels.take(steps, clock.now())) standby.raise(limit, level);
      actual += fitting(await standby.apply(steps));
    }
    expect(actual - allowed).toBeLessThanOrEqual(limit.capacity * (1 + Math.floor(clock.elapsed / 60_000)));
  }
  expect(actual).toBeGreaterThan(0.9 * allowed);
});
