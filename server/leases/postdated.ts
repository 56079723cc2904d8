// A sliding window's leased tokens are charged ahead of the clock. This corrects such charges when their key changes.

import { MAX_COUNT } from '../../core/input.js';
import { lifetimeMs } from '../../core/leases/terms.js';
import type { Limit } from '../../core/limits/limit.js';
import { BACKDATE, CHARGE, counterId, join, PEEK, type Step, type Store, step } from '../../core/limits/step.js';
import { ONCE } from '../store/internal-rules.js';
import { sha256 } from '../support/sha256.js';

/** Whether charges made under `old` may be dated further ahead than `limit` would date them. A bucket ignores dates. */
export function isDatedTooFar(old: Limit, limit: Limit): boolean {
  return old.traits.postdates && !limit.traits.bucket && lifetimeMs(limit) < lifetimeMs(old);
}

/** Moves what is dated ahead to now, or it would fill a short window many periods over. No draw may run meanwhile. */
export async function redate(store: Store, keys: readonly { limit: Limit; key: string }[]): Promise<void> {
  // A window of one millisecond holds only what is dated ahead.
  const instant = { perMs: 1, limit: MAX_COUNT, capacity: MAX_COUNT, warmUpMs: 0 };
  const verdicts = await store.apply(keys.map(({ limit, key }) => step({ ...limit, ...instant }, key, PEEK, 0)));
  await store.apply(
    keys.flatMap(({ limit, key }, i) => {
      const { remaining, degraded } = verdicts[i]!;
      const ahead = degraded ? 0 : MAX_COUNT - remaining;
      return join([step(limit, key, BACKDATE, -ahead, 0), step(limit, key, BACKDATE, ahead, 0)]);
    }),
  );
}

function voidMark(rule: string, key: string, date: number): string {
  return sha256(`void ${date} ${counterId(rule, key)}`);
}

/**
 * Notes in the store the dates of charges that a reset has wiped out. The key's new counter cannot tell them from
 * its own, and any node may be asked to refund them.
 */
export async function markVoid(store: Store, rule: string, key: string, dates: readonly number[]): Promise<void> {
  if (dates.length > 0) await store.apply(dates.map((date) => step(ONCE.base, voidMark(rule, key, date), CHARGE, 1)));
}

/** A refund as a request that fails if its charge is void. Asking first would let later checks overtake the refund. */
export function unlessVoid(refund: Step): Step[] {
  const { limit, key, cost, chargedAt } = refund;
  if (cost >= 0 || !(limit.leased && limit.traits.postdates)) return [refund];
  return join([step(ONCE.base, voidMark(limit.rule, key, chargedAt), PEEK, 1), refund]);
}
