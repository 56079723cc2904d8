import fc from 'fast-check';
import { expect, test } from 'vitest';
import { applySteps } from '../../core/limits/apply-steps.js';
import { ALGORITHMS, isBucket } from '../../core/limits/limit.js';
import { BoundedTable } from '../../core/limits/memory-table/table.js';
import { CHARGE, step } from '../../core/limits/step.js';
import { Rules } from '../../core/rules/rules.js';
import { describeRules } from '../../server/cli/describe.js';
import { START } from '../rig/stores.js';

const size = fc.integer({ min: 1, max: 30 });
const traffic = fc.array(fc.tuple(fc.oneof(fc.nat(8), fc.nat(400)), fc.oneof(fc.constant(1), size)), {
  maxLength: 120,
  size: 'max',
});

/** The most tokens that go ahead in any second. A paced call goes when its turn comes. */
function busiestSecond(limit, calls) {
  const table = new BoundedTable(10);
  let time = 0;
  const going = calls.flatMap(([gapMs, cost]) => {
    time += gapMs;
    const [{ fits, waitMs }] = applySteps(table, [step(limit, 'k', CHARGE, cost)], START + time);
    return fits ? [{ at: time + waitMs, cost }] : [];
  });
  const from = (start) => going.reduce((sum, { at, cost }) => sum + (at >= start && at < start + 999.99 ? cost : 0), 0);
  return Math.max(0, ...going.map(({ at }) => from(at)));
}

function checked(spec) {
  const rules = new Rules({ limits: { r: { per: '1s', ...spec } } });
  return { limit: rules.limitFor('r', 'k'), line: describeRules(rules) };
}

test.each(
  ALGORITHMS.flatMap((name) => [
    [name, undefined],
    [name, '2s'],
  ]),
)('what rules check prints holds with any costs: %s, warm-up %s', (algorithm, warmUp) => {
  const holds = (count, burst, calls) => {
    const { limit, line } = checked({ algorithm, limit: count, warmUp, ...(isBucket(algorithm) && { burst }) });
    const most = Number(/at most (\d+) in any 1s/.exec(line)[1]);
    expect(busiestSecond(limit, calls)).toBeLessThanOrEqual(most);
    const singles = calls.map(([gapMs]) => [gapMs, 1]);
    expect(busiestSecond(limit, singles)).toBeLessThanOrEqual(Number(/(\d+) if each call/.exec(line)?.[1] ?? most));
  };
  fc.assert(fc.property(size, size, traffic, holds), { seed: 1, numRuns: 200 });
});

test("a leaky bucket's bound can be reached", () => {
  const { limit, line } = checked({ algorithm: 'leaky-bucket', limit: 10, burst: 50 });
  expect(line).toContain('at most 59 in any 1s (10 if each call costs 1)');
  expect(
    busiestSecond(limit, [
      [0, 9],
      [900, 50],
    ]),
  ).toBe(59);
});
