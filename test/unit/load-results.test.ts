import { expect, test } from 'vitest';
import { Results } from '../../server/cli/load/results.js';

const sum = (values) => values.reduce((a, b) => a + b, 0);

test('results count latencies up to a mark, and keep a bounded list of causes', () => {
  const results = new Results();
  for (let i = 1; i <= 1000; i++) {
    results.answer({ allowed: true, degraded: false }, i / 1e6);
    results.failure(new Error(`cause ${i}`));
  }
  expect([0, 1, 333, 999, 1000].map((ns) => results.within(ns))).toEqual([0, 1, 333, 999, 1000]);
  expect([results.causes.size, sum([...results.causes.values()])]).toEqual([21, 1000]);
});
