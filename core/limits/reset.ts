import { quote } from '../error.js';
import { invalid } from '../input.js';
import type { Limit } from './limit.js';
import { usedOf, type Verdict } from './step.js';

/** For a service's reset. Permits that it freed would still be in use. */
export function checkResettable({ rule, concurrent }: Limit): void {
  if (concurrent) throw invalid(`reset needs a rate limit, but ${quote(rule)} limits concurrency; release its permits`);
}

/**
 * Whether a key has so little usage that no process needs to hear of its reset. A login that succeeds at the first try
 * leaves it so. Clients remember no refusal of such a key.
 */
export function isBarelyUsed(limit: Limit, v: Verdict): boolean {
  return (
    !(limit.varies || limit.optimistic || v.degraded) && v.remaining > 0 && usedOf(limit, v) <= (limit.leased ? 0 : 1)
  );
}
