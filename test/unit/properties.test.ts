import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fairLevel } from '../../core/leases/fair-share.js';
import { LeasePlan } from '../../core/leases/plan.js';
import { applySteps } from '../../core/limits/apply-steps.js';
import { ALGORITHMS, compileLimit, mostPerPeriod } from '../../core/limits/limit.js';
import { BoundedTable } from '../../core/limits/memory-table/table.js';
import { evenShare } from '../../core/limits/outage-share.js';
import { CHARGE, step } from '../../core/limits/step.js';
import { assignShards, SHARDS } from '../../core/sharding/shards.js';
import { START } from '../rig/stores.js';

fc.configureGlobal({ seed: 1, numRuns: 200 });

const between = (min, max) => fc.integer({ min, max });
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const rule = (spec) => compileLimit('r', { per: '1s', ...spec });
const ask = (table, limit, key, cost, time) => applySteps(table, [step(limit, key, CHARGE, cost)], START + time)[0];
const traffic = fc.array(fc.tuple(fc.oneof(fc.nat(8), fc.nat(400)), between(1, 4)), { maxLength: 150, size: 'max' });

/** Each call with its time, its cost and its verdict. */
function play(limit, calls) {
  const table = new BoundedTable(10);
  let time = 0;
  return calls.map(([gapMs, cost]) => {
    time += gapMs;
    return { time, cost, ...ask(table, limit, 'k', cost, time) };
  });
}

const admitted = (calls, from, to) =>
  sum(calls.filter(({ fits, time }) => fits && time > from && time <= to).map(({ cost }) => cost));

describe('against naive models', () => {
  const holds = (algorithm, check) =>
    fc.assert(
      fc.property(between(1, 20), between(1, 20), traffic, (size, burst, calls) => {
        const limit = rule({ algorithm, limit: size, burst });
        check(play(limit, calls), limit, calls);
      }),
    );

  test('a sliding window never admits more than its limit in any window', () =>
    holds('sliding-window', (calls, { limit }) => {
      for (const { time } of calls) expect(admitted(calls, time - 1000, time)).toBeLessThanOrEqual(limit);
    }));

  test('a sliding window delivers 99% under overload', () => {
    const delivers = (limit, overload) => {
      const perPeriod = Math.max(1000, limit * overload);
      const calls = Array.from({ length: 20 * perPeriod }, () => [1000 / perPeriod, 1]);
      expect(admitted(play(rule({ limit }), calls), 0, 20_000)).toBeGreaterThanOrEqual(0.99 * 20 * limit);
    };
    fc.assert(fc.property(between(1, 2000), between(2, 4), delivers), { numRuns: 15 });
  });

  test('a sliding log admits exactly what fits in the last period', () =>
    holds('sliding-log', (calls, { limit }) => {
      for (const [i, { time, cost, fits }] of calls.entries()) {
        expect(fits).toBe(admitted(calls.slice(0, i), time - 1000, time) + cost <= limit);
      }
    }));

  test('a fixed window admits exactly what fits since its start', () =>
    holds('fixed-window', (calls, { limit }) => {
      for (const [i, { time, cost, fits }] of calls.entries()) {
        expect(fits).toBe(admitted(calls.slice(0, i), time - (time % 1000) - 1, time) + cost <= limit);
      }
    }));

  test('a token bucket matches one kept in whole thousandths, and keeps to burst + rate × elapsed', () =>
    holds('token-bucket', (calls, limit) => {
      let level = limit.capacity * 1000;
      let last = 0;
      for (const { time, cost, fits } of calls) {
        level = Math.min(limit.capacity * 1000, level + (time - last) * limit.limit);
        last = time;
        expect(fits).toBe(level >= cost * 1000);
        if (fits) level -= cost * 1000;
        expect(admitted(calls, -1, time)).toBeLessThanOrEqual(limit.capacity + (limit.limit * time) / 1000);
        expect(admitted(calls, time - 1000, time)).toBeLessThanOrEqual(mostPerPeriod(limit));
      }
    }));

  test('a leaky bucket starts each call as soon as the one before has drained', () =>
    holds('leaky-bucket', (calls, { limit, capacity }) => {
      let free = 0;
      for (const { time, cost, waitMs } of calls.filter(({ fits }) => fits)) {
        expect(time + waitMs).toBeCloseTo(Math.max(time, free), 3);
        expect(waitMs).toBeLessThanOrEqual(((capacity - cost) * 1000) / limit + 1e-3);
        free = time + waitMs + (cost * 1000) / limit;
      }
    }));

  test.each(ALGORITHMS)('%s: a refused call passes at its retry time, and not before', (algorithm) =>
    holds(algorithm, (calls, limit, given) => {
      const i = calls.findLastIndex(({ fits, waitMs }) => !fits && Number.isFinite(waitMs));
      if (i < 0) return;
      const retry = (afterMs) => play(limit, [...given.slice(0, i + 1), [afterMs, calls[i].cost]]).at(-1).fits;
      expect(retry(Math.ceil(calls[i].waitMs))).toBe(true);
      expect(retry(Math.max(0, calls[i].waitMs - 1))).toBe(false);
    }),
  );
});

test('the fair level hands out the total, or every claim', () => {
  fc.assert(
    fc.property(fc.nat(3000), fc.array(fc.nat(1000)), (total, claims) => {
      const level = fairLevel(total, claims);
      expect(sum(claims.map((claim) => Math.min(claim, level)))).toBeCloseTo(Math.min(total, sum(claims)), 6);
      if (total > sum(claims)) expect(level).toBe(Number.POSITIVE_INFINITY);
    }),
  );
});

test('the fair level hands out the total by weight', () => {
  fc.assert(
    fc.property(fc.nat(3000), fc.array(fc.tuple(fc.nat(1000), between(2, 10))), (total, pairs) => {
      const [claims, weights] = [pairs.map(([claim]) => claim), pairs.map(([, tenths]) => tenths / 10)];
      const level = fairLevel(total, claims, weights);
      const parts = claims.map((claim, i) => Math.min(claim, level * weights[i]));
      expect(sum(parts)).toBeCloseTo(Math.min(total, sum(claims)), 6);
    }),
  );
});

test('a holder that took the burst gets less until the others have caught up, and no token is wasted', () => {
  const evensOut = (holders, burst) => {
    const limit = rule({ algorithm: 'token-bucket', limit: 10_000, burst });
    const table = new BoundedTable(10);
    const plan = new LeasePlan(limit, 'k');
    expect(ask(table, limit, 'k', burst, 0).fits).toBe(true);
    const totals = Array.from({ length: holders }, (_, i) => (i === 0 ? burst : 0));
    const spent = totals.map(() => 0);
    for (let time = 0; time <= 5000; time += 25) {
      for (const [i, consumed] of spent.entries()) {
        const direct = time === 0 ? totals[i] : 0;
        const renewal = { rule: 'r', key: 'k', demand: 20_000, cost: 1, held: 0, returned: 0, release: false };
        plan.report(`${i}`, time, { ...renewal, consumed, direct }, START + time);
      }
      plan.distribute(applySteps(table, [plan.draw(START + time)], START + time)[0]);
      for (let i = 0; i < holders; i++) {
        spent[i] = plan.collect(`${i}`, START + time).tokens;
        totals[i] += spent[i];
      }
    }
    expect(Math.max(...totals) - Math.min(...totals)).toBeLessThan(burst / 2);
    expect(sum(totals)).toBeGreaterThan(burst + 50_000 - 100);
    expect(sum(totals)).toBeLessThanOrEqual(burst + 50_000);
  };
  fc.assert(fc.property(between(5, 10), between(700, 1000), evensOut), { numRuns: 20 });
});

test('shards are spread evenly, and as few move as that allows', () => {
  const members = fc.uniqueArray(fc.nat(12).map(String), { minLength: 1 });
  fc.assert(
    fc.property(fc.array(members), (history) => {
      let before = [];
      for (const nodes of history) {
        const after = assignShards(before, nodes);
        const held = (owners) => nodes.map((node) => owners.filter((owner) => owner === node).length);
        const even = Math.floor(SHARDS / nodes.length);
        expect(sum(held(after))).toBe(SHARDS);
        expect(held(after).filter((count) => count !== even && count !== even + 1)).toEqual([]);
        const odd = Math.min(SHARDS % nodes.length, held(before).filter((count) => count > even).length);
        const mostKept = sum(held(before).map((count) => Math.min(count, even))) + odd;
        expect(after.filter((owner, shard) => owner === before[shard])).toHaveLength(mostKept);
        expect(assignShards(before, nodes.toReversed())).toEqual(after);
        before = after;
      }
    }),
  );
});

test('even shares add up to what is left of the limit, and each has room for one call', () => {
  const burst = fc.option(between(1, 500), { nil: undefined });
  const fleet = fc.tuple(between(1, 40), fc.string());
  fc.assert(
    fc.property(
      between(1, 500),
      burst,
      fleet,
      fc.nat(500),
      between(1, 500),
      (size, burst, [clients, key], used, cost) => {
        const limit = rule({ limit: size, burst });
        const sharesAt = (cost) =>
          Array.from({ length: clients }, (_, index) => evenShare(limit, key, { size: clients, index }, cost, used));
        expect(sum(sharesAt(1).map((share) => share.limit))).toBe(Math.max(size, clients));
        expect(sum(sharesAt(1).map((share) => share.capacity))).toBe(Math.max(limit.capacity - used, clients));
        for (const share of sharesAt(cost)) expect(share.capacity >= cost).toBe(cost <= limit.capacity);
      },
    ),
  );
});

describe('a bounded table', () => {
  test('a flood of new keys neither grows it nor frees refused keys', () => {
    const survives = (size, refused) => {
      const limit = rule({ limit: size, per: '1h' });
      const table = new BoundedTable(400);
      const passes = (key) => ask(table, limit, key, size, 0).fits;
      const keys = Array.from({ length: refused }, (_, i) => `refused ${i}`);
      for (const key of keys) expect([passes(key), passes(key)]).toEqual([true, false]);
      for (let i = 0; i < 5000; i++) ask(table, limit, `flood ${i}`, 1, 0);
      expect(table.size).toBe(400);
      expect(table.evictions).toBe(5000 + refused - 400);
      expect(keys.filter(passes)).toEqual([]);
    };
    fc.assert(fc.property(between(1, 5), between(1, 200), survives), { numRuns: 25 });
  });

  test('a key that is being refused outlasts a flood of keys that were each refused once', () => {
    const table = new BoundedTable(400);
    const limit = rule({ limit: 1, per: '1h' });
    ask(table, limit, 'kept', 1, 0);
    for (let i = 0; i < 5000; i++) {
      if (i % 20 === 0) expect(ask(table, limit, 'kept', 1, i).fits).toBe(false);
      for (const _ of [0, 1]) ask(table, limit, `${i}`, 1, i);
    }
  });

  test('long keys and long histories count for their size', () => {
    const [long, busy] = [new BoundedTable(100), new BoundedTable(100)];
    const limit = rule({ algorithm: 'sliding-log', limit: 1000, per: '1h' });
    for (let i = 0; i < 100; i++) ask(long, limit, `${i}`.padEnd(1024), 1, 0);
    for (let i = 0; i < 20_000; i++) ask(busy, limit, `${i % 100}`, 1, i);
    expect(long.size).toBe(22);
    expect(busy.evictions).toBeGreaterThan(0);
  });

  test('it still counts new keys when every key in it was refused', () => {
    const table = new BoundedTable(50);
    const limit = rule({ limit: 1 });
    for (let i = 0; i < 500; i++) {
      expect([0, 1].map(() => ask(table, limit, `${i}`, 1, 0).fits)).toEqual([true, false]);
    }
    expect(table.size).toBe(50);
  });

  test.each(ALGORITHMS)('%s: a key is dropped once it is as good as new, and not before', (algorithm) => {
    const table = new BoundedTable(10);
    ask(table, rule({ algorithm, limit: 5 }), 'k', 5, 0);
    table.sweep(START + 999, 10);
    expect(table.size).toBe(1);
    table.sweep(START + 1000, 10);
    expect([table.size, table.evictions]).toEqual([0, 0]);
  });
});
