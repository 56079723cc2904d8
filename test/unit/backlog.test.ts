// The arithmetic of writing back and restoring, on a clock that stands still.
import fc from 'fast-check';
import { afterEach, describe, expect, test } from 'vitest';
import { ALGORITHMS, compileLimit } from '../../core/limits/limit.js';
import { BACKDATE, CHARGE, PEEK, SETTLE, step } from '../../core/limits/step.js';
import { Backlog } from '../../core/usage/backlog.js';
import { Levels, levelOf, raiseTo } from '../../core/usage/levels.js';
import { backdatingSteps, MAX_ENTRIES_A_KEY } from '../../core/usage/write-back.js';
import { Stage } from '../rig/stage.js';
import { ManualStoreClock, memoryStore } from '../rig/stores.js';

const stage = new Stage();
afterEach(() => stage.close());

function setUp() {
  const clock = new ManualStoreClock();
  const [one, other] = [1, 2].map(() => stage.keep(memoryStore(clock)));
  const left = async (store, limit) => (await store.apply([step(limit, 'k', PEEK, 0)]))[0].remaining;
  return { clock, one, other, left };
}

test.each(ALGORITHMS)('a %s that is written back ends as if it had been charged all along', async (algorithm) => {
  const limit = compileLimit('r', { limit: 100, per: '128s', algorithm });
  const calls = fc.array(fc.tuple(fc.integer({ min: 2, max: 40 }), fc.integer({ min: 1, max: 40 })), { maxLength: 20 });
  const property = fc.asyncProperty(calls, fc.nat(200), async (calls, restS) => {
    const { clock, one: steady, other: away, left } = setUp();
    const backlog = new Backlog(10);
    for (const [gapS, cost] of calls) {
      clock.elapsed += gapS * 1000;
      const [{ fits }] = await steady.apply([step(limit, 'k', CHARGE, cost)]);
      if (fits) backlog.add(limit, 'k', cost, clock.elapsed);
    }
    clock.elapsed += restS * 1000;
    await away.apply(backlog.take(backlog.keys(), clock.elapsed).flatMap((each) => backdatingSteps(limit, each)));
    for (let i = 0; i < 30; i++, clock.elapsed += 5000) expect(await left(away, limit)).toBe(await left(steady, limit));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each(['sliding-window', 'sliding-log'])('a late charge to a %s expires in its turn', async (algorithm) => {
  const { clock, one, left } = setUp();
  const limit = compileLimit('r', { limit: 100, per: '1m', algorithm });
  const charges = [
    step(limit, 'k', CHARGE, 1),
    ...[10, 50, 30, 70].map((s) => step(limit, 'k', BACKDATE, s / 10, s * 1000)),
  ];
  await one.apply(charges);
  const seen = [];
  for (; clock.elapsed <= 60_000; clock.elapsed += 10_000) seen.push(await left(one, limit));
  expect(seen).toEqual([90, 95, 95, 98, 98, 99, 100]);
});

test('a bucket is charged until it is empty, and not into debt', async () => {
  const { one } = setUp();
  const limit = compileLimit('r', { limit: 10, per: '1s', burst: 20 });
  const steps = backdatingSteps(limit, { rule: 'r', key: 'k', tokens: [5000], ageMs: [0] });
  expect((await one.apply([...steps, ...steps])).at(-1)).toMatchObject({ remaining: 0, resetMs: 2000 });
});

describe('a backlog', () => {
  const monthly = compileLimit('monthly', { limit: 1e9, per: '30d' });

  test('keeps every token of a long outage in a few entries, none of them early', () => {
    const backlog = new Backlog(10);
    for (let second = 1; second <= 86_400; second++) backlog.add(monthly, 'k', 1, second * 1000);
    const [{ tokens, ageMs }] = backlog.take(backlog.keys(), 86_400_000);
    expect(tokens.length).toBeLessThanOrEqual(MAX_ENTRIES_A_KEY);
    let total = 0;
    for (const [i, count] of tokens.entries()) {
      total += count;
      expect(ageMs[i]).toBe((86_400 - total) * 1000);
    }
    expect(total).toBe(86_400);
  });

  test("does not give one rule's keys up to another's flood", () => {
    const backlog = new Backlog(1000);
    const login = compileLimit('login', { limit: 5, per: '1m' });
    for (let i = 0; i < 400; i++) backlog.add(monthly, `${i}`, 1, 0);
    for (let i = 0; i < 100_000; i++) backlog.add(login, `${i}`, 1, 0);
    expect(backlog.keys().filter(([rule]) => rule === 'monthly')).toHaveLength(400);
    expect(backlog.keys().length).toBeLessThanOrEqual(1000);
    expect(backlog.evictions).toBeGreaterThan(99_000);
  });
});

describe('a level', () => {
  function hearing() {
    const { clock, one: redis, other: memory, left } = setUp();
    const levels = new Levels(1000);
    const hear = async (s) => {
      const [v] = await redis.apply([s]);
      levels.remember(s, v, clock.now());
      return v;
    };
    /** What the key has left in an outage, and what it has in Redis. */
    const both = async (limit) => {
      const heard = levels.get(limit.rule, 'k');
      const level = heard && levelOf('k', heard, clock.now());
      // Twice, since several nodes may know it.
      if (level) await memory.apply([raiseTo(limit, level), raiseTo(limit, level)]);
      return [await left(memory, limit), await left(redis, limit)];
    };
    return { clock, hear, both };
  }
  const hourly = compileLimit('hourly', { limit: 10, per: '1h' });

  test.each(
    ALGORITHMS.flatMap((algorithm) => [
      [algorithm, 10, 1000, 993],
      [algorithm, 100, 10, 3],
      [algorithm, 100, 5, 0],
    ]),
  )('keeps its usage when a %s goes from %i to %i', async (algorithm, before, after, expected) => {
    const { hear, both } = hearing();
    const limitOf = (limit) => compileLimit('r', { limit, per: '1h', algorithm });
    await hear(step(limitOf(before), 'k', CHARGE, 7));
    expect(await both(limitOf(after))).toEqual([expected, expected]);
  });

  test.each(ALGORITHMS)('of a %s runs out when the usage does', async (algorithm) => {
    const limit = compileLimit('r', { limit: 10, per: '1h', algorithm });
    for (const minutes of [1, 20, 49, 51, 61]) {
      const { clock, hear, both } = hearing();
      clock.elapsed = 600_000;
      await hear(step(limit, 'k', CHARGE, 10));
      clock.elapsed += minutes * 60_000;
      const [inOutage, inRedis] = await both(limit);
      expect(inOutage).toBe(inRedis);
    }
  });

  test('does not outlast a refund', async () => {
    const { hear, both } = hearing();
    const { at } = await hear(step(hourly, 'k', CHARGE, 10));
    await hear(step(hourly, 'k', SETTLE, -10, at));
    expect(await both(hourly)).toEqual([10, 10]);
  });

  test('is pushed out by no flood of new keys, on its own rule or another', async () => {
    const { hear, both } = hearing();
    const brief = compileLimit('brief', { limit: 1, per: '1s' });
    await hear(step(hourly, 'k', CHARGE, 7));
    for (let i = 0; i < 5000; i++) for (const limit of [brief, hourly]) await hear(step(limit, `${i}`, CHARGE, 1));
    expect(await both(hourly)).toEqual([3, 3]);
  });
});
