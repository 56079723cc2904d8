// What a client reports of its keys, and of the time in which it had no node.
import { expect, test } from 'vitest';
import { LocalRules } from '../../client/limits/local-rules.js';
import { Rules } from '../../core/rules/rules.js';
import { COUNTED_KEYS } from '../../core/usage/sampled-keys.js';
import { ReportRequest } from '../../proto/gen/weir/v1/limiter.js';
import { systemClock } from '../../runtime/clock.js';
import { checkReport } from '../../server/engine/report-input.js';

function counting(names = ['api']) {
  let [seed, now] = [1, 0];
  const random = () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed / 2_147_483_647;
  };
  const rules = new Rules({ limits: Object.fromEntries(names.map((name) => [name, { limit: 1, per: '1s' }])) });
  const local = new LocalRules(undefined, { ...systemClock, random, now: () => now });
  local.set(rules, true, () => {});
  const reported = [];
  const call = (key, reason = 'allowed', rule = 'api') =>
    local.count({ allowed: reason !== 'over-limit', rule, key, reason, degraded: false });
  /** 100 ms pass. */
  const round = (down = false) => {
    now += 100;
    local.tick(now, down);
    while (!down && local.hasUsage) {
      const usage = local.takeUsage();
      checkReport(ReportRequest.fromPartial({ usage }), rules);
      reported.push(...usage);
    }
  };
  const countOf = (key, column) =>
    reported.flatMap(({ keys }) => keys).reduce((sum, each) => sum + (each.key === key ? each[column] : 0), 0);
  return { local, call, round, reported, countOf, random };
}

test('with few keys, each count is exact', () => {
  const { call, round, countOf } = counting();
  for (let i = 0; i < 6000; i++) call(`k${i % 200}`, ['allowed', 'over-limit', 'shadow'][i % 3]);
  round();
  expect(['allowed', 'refused', 'shadowed'].map((column) => countOf('k199', column))).toEqual([20, 10, 10]);
});

test.each([
  ['allowed', 'allowed', 'allowed', 100],
  ['over-limit', 'refused', 'over-limit', 100],
  ['over-limit', 'refused', 'allowed', 1],
  ['shadow', 'shadowed', 'allowed', 1],
])('a key that is %s (%s) is counted within 5%% in a flood of new keys that are %s', (reason, column, flood, each) => {
  const { call, round, reported, countOf } = counting();
  for (let i = 0; i < 120; i++) {
    for (let j = 0; j < 2000; j++) call(`${i}/${j}`, flood);
    // It comes late, and last in each round, when there is least room.
    for (let j = 0; j < each && i >= 20; j++) call('whale', reason);
    round();
  }
  expect(countOf('whale', column)).toBeGreaterThanOrEqual(95 * each);
  expect(countOf('whale', column)).toBeLessThanOrEqual(100 * each);
  expect(Math.max(...reported.map(({ keys }) => keys.length))).toBeLessThanOrEqual(COUNTED_KEYS);
});

test('the ten busiest of 100,000 keys with a long tail are each within 5%', () => {
  const { call, round, countOf, random } = counting();
  const truth = Array(11).fill(0);
  for (let i = 1; i <= 100_000; i++) {
    const rank = Math.floor(100_000 ** random());
    if (rank <= 10) truth[rank]++;
    call(`k${rank}`);
    if (i % 500 === 0) round();
  }
  for (let rank = 1; rank <= 10; rank++) expect(countOf(`k${rank}`, 'allowed') / truth[rank]).toBeCloseTo(0.975, 1);
});

test('a rule that falls idle forgets its keys', () => {
  const { local, call, round } = counting();
  call('alice');
  for (let i = 0; i < 150; i++) round();
  expect(local.get('api').keys.size).toBe(0);
});

test('an outage of two hours is held in 256 periods, the last two minutes by the second, and loses no count', () => {
  const { call, round, reported, countOf } = counting();
  for (let i = 0; i < 72_000; i++) {
    call('alice', i < 36_000 ? 'allowed' : 'over-limit');
    round(true);
  }
  round();
  expect(reported).toHaveLength(256);
  expect([countOf('alice', 'allowed'), countOf('alice', 'refused')]).toEqual([36_000, 36_000]);
  expect(reported.filter(({ ageMs, spanMs }) => ageMs < 120_000 && spanMs > 1000)).toEqual([]);
  expect(Math.max(...reported.map(({ spanMs }) => spanMs))).toBeLessThan(120_000);
  expect(reported.filter(({ ageMs, refused }) => refused > 0 && ageMs > 3_600_200)).toEqual([]);
});

test('many rules share that memory', () => {
  const names = Array.from({ length: 2048 }, (_, i) => `r${i}`);
  const { call, round, reported } = counting(names);
  for (let i = 0; i < 120; i++) {
    if (i % 10 === 0) for (const name of names) call('alice', 'allowed', name);
    round(true);
  }
  round();
  expect(reported).toHaveLength(16_384);
  expect(reported.reduce((sum, { allowed }) => sum + allowed, 0)).toBe(12 * 2048);
});
