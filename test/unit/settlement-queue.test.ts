import { expect, test } from 'vitest';
import { SettlementQueue } from '../../client/limits/settlement-queue.js';
import { systemClock } from '../../runtime/clock.js';

test('a burst of settlements goes a few reports at a time, so that none waits out its deadline at the node', async () => {
  let [open, most] = [0, 0];
  const report = async ({ settlements }) => {
    most = Math.max(most, ++open);
    await new Promise(setImmediate);
    open--;
    return { chargedAt: settlements.map(() => 0), unsettled: [] };
  };
  const queue = new SettlementQueue({ down: false, report }, systemClock);
  const results = await Promise.all(Array.from({ length: 20_000 }, () => queue.add({})));
  expect(new Set(results)).toEqual(new Set([0]));
  expect(most).toBeLessThanOrEqual(5);
});
