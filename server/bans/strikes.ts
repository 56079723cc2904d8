import type { Rules } from '../../core/rules.js';
import { CHARGE, type Store, step } from '../../core/step.js';
import type { Strikes } from '../../proto/gen/weir/v1/limiter.js';
import type { BanBoard } from './board.js';

/** Counts refusals in the store, where all nodes add to one total, and bans the keys that have too many. */
export async function countStrikes(
  reported: readonly Strikes[],
  { bans }: Rules,
  store: Store,
  board: BanBoard,
): Promise<void> {
  const strikes = reported.filter(({ rule, key, count }) => count > 0 && bans.has(rule) && !board.isBanned(rule, key));
  if (strikes.length === 0) return;
  // After each ban, a key starts on a fresh counter.
  const counterOf = ({ rule, key }: Strikes): string => `${board.lastOf(rule, key)?.since ?? 0}:${key}`;
  const steps = strikes.map((each) => step(bans.get(each.rule)!.strikes, counterOf(each), CHARGE, each.count));
  const verdicts = await store.apply(steps);
  for (const [i, each] of strikes.entries()) {
    const bannedMeanwhile = counterOf(each) !== steps[i]!.key;
    if (!verdicts[i]!.fits && !bannedMeanwhile) board.ban(each.rule, each.key, bans.get(each.rule)!.forMs);
  }
}
