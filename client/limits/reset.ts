import { checkKey } from '../../core/input.js';
import { checkResettable } from '../../core/limits/reset.js';
import type { Upstream } from '../connection/upstream.js';
import type { LimitState } from './limit-state.js';

/** Asks the cluster to reset a key. False if it did not confirm that in time. */
export async function requestReset(
  limits: LimitState,
  upstream: Upstream,
  rule: string,
  key: string,
): Promise<boolean> {
  checkKey(key);
  const limit = (limits.rules.get(rule) ?? limits.rules.standIn(rule)).rule.limitFor(key);
  checkResettable(limit);
  limits.pauses.withdraw(rule, key);
  // What this process has admitted must reach the store before the reset does.
  if (limit.optimistic) limits.optimisticSync.sendFor(rule, key);
  limits.writeBacks.sendFor([{ limit, key }]);
  limits.batcher.flush();
  const response = await upstream.report({ resets: [{ rule, key }] }).catch((error) => {
    if (error.code === 'unknown-rule' || error.code === 'permission-denied') throw error;
  });
  return response?.reset[0] === true;
}
