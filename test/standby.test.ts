import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { afterEach, describe, expect, test } from 'vitest';
import { ALGORITHMS, compileLimit } from '../core/limit.js';
import { CHARGE, PEEK, SETTLE, step } from '../core/step.js';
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

describe('a level', () => {
  function setUp() {
    const clock = new ManualClock();
    const [redis, memory] = [1, 2].map(() => stage.keep(memoryStore(clock)));
    const [standby, levels] = [new Standby(memory), new Levels()];
    const hear = async (steps) => {
      const verdicts = await redis.apply(steps);
      levels.remember(steps, verdicts, clock.now());
      return verdicts[0];
    };
    const crowd = (limit, from) =>
      hear(Array.from({ length: 50_000 }, (_, i) => step(limit, `${from + i}`, CHARGE, 1)));
    /** What the key has left in an outage, and what it has in Redis. */
    const left = async (limit) => {
      const steps = [step(limit, 'k', PEEK, 0)];
      for (const level of levels.take(steps, clock.now())) standby.raise(limit, level);
      return [(await standby.apply(steps))[0].remaining, (await redis.apply(steps))[0].remaining];
    };
    return { clock, levels, hear, crowd, left };
  }
  const hourly = compileLimit('hourly', { limit: 10, per: '1h' });
  const brief = compileLimit('brief', { limit: 1, per: '1s' });

  test.each(
    ALGORITHMS.flatMap((algorithm) => [
      [algorithm, 10, 1000, 993],
      [algorithm, 100, 10, 3],
      [algorithm, 100, 5, 0],
    ]),
  )('keeps its usage when a %s goes from %i to %i', async (algorithm, before, after, expected) => {
    const { hear, left } = setUp();
    const limitOf = (limit) => compileLimit('r', { limit, per: '1h', algorithm });
    await hear([step(limitOf(before), 'k', CHARGE, 7)]);
    expect(await left(limitOf(after))).toEqual([expected, expected]);
  });

  test('does not outlast a refund, however many keys came between', async () => {
    const { hear, crowd, left } = setUp();
    const { at } = await hear([step(hourly, 'k', CHARGE, 10)]);
    await crowd(brief, 0);
    await hear([step(hourly, 'k', SETTLE, -10, at)]);
    expect(await left(hourly)).toEqual([10, 10]);
  });

  test('that is pushed out is freed, even in the middle of a sweep', async () => {
    const { clock, levels, hear, crowd } = setUp();
    // Only the level holds on to this limit.
    const limit = new WeakRef(compileLimit('own', { limit: 10, per: '1h' }));
    await hear([step(limit.deref()!, 'k', CHARGE, 7)]);
    for (let round = 0; round < 3; round++) {
      await crowd(brief, round * 50_000);
      levels.sweep(clock.now());
    }
    await new Promise(setImmediate);
    setFlagsFromString('--expose-gc');
    runInNewContext('gc')();
    expect(limit.deref()).toBeUndefined();
    expect(levels.take([step(brief, '149999', PEEK, 0)], clock.now())).toHaveLength(1);
  });

  test('is not pushed out by levels that have run out', async () => {
    const { clock, levels, hear, crowd, left } = setUp();
    await hear([step(hourly, 'k', CHARGE, 7)]);
    for (let round = 0; round < 3; round++) {
      await crowd(brief, round * 50_000);
      for (let second = 0; second < 60; second++) {
        clock.elapsed += 1000;
        levels.sweep(clock.now());
      }
    }
    const [inOutage] = await left(hourly);
    expect(inOutage).toBe(3);
  });
});
