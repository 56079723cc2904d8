import { CHARGE, PEEK, type Store, step } from '../../core/limits/step.js';
import type { Rules } from '../../core/rules/rules.js';
import type { Strikes } from '../../proto/gen/weir/v1/limiter.js';
import type { BanList } from './ban-list.js';

/** Refusals from before a lift may still arrive for this long. */
const IN_FLIGHT_MS = 10_000;
/** An older SDK counts a pause's refusals as strikes, and reports the last of them within this time. */
const AFTER_PAUSE_MS = 500;

/** A lift gives a key its allowance back. While it has some left, its refusals must be from before. */
async function withoutStale(strikes: Strikes[], rules: Rules, store: Store, banList: BanList): Promise<Strikes[]> {
  const doubtful = strikes.filter(({ rule, key }) => banList.wasLiftedWithin(rule, key, IN_FLIGHT_MS));
  if (doubtful.length === 0) return strikes;
  const verdicts = await store.apply(doubtful.map(({ rule, key }) => step(rules.limitFor(rule, key), key, PEEK, 1)));
  const stale = new Set(doubtful.filter((_, i) => verdicts[i]!.fits));
  return strikes.filter((each) => !stale.has(each));
}

/** Counts refusals in the store, where all nodes add to one total, and bans the keys that have too many. */
export async function countStrikes(
  reported: readonly Strikes[],
  rules: Rules,
  store: Store,
  banList: BanList,
): Promise<void> {
  const { bans } = rules;
  const open = reported.filter(
    ({ rule, key, count }) => count > 0 && bans.has(rule) && !banList.pauses.wasPausedWithin(rule, key, AFTER_PAUSE_MS),
  );
  const strikes = (await withoutStale(open, rules, store, banList)).filter(
    ({ rule, key }) => !banList.isBanned(rule, key),
  );
  if (strikes.length === 0) return;
  // After each ban, a key starts on a fresh counter.
  const counterOf = ({ rule, key }: Strikes): string => `${banList.lastOf(rule, key)?.since ?? 0}:${key}`;
  const steps = strikes.map((each) => step(bans.get(each.rule)!.strikes, counterOf(each), CHARGE, each.count));
  const verdicts = await store.apply(steps);
  for (const [i, each] of strikes.entries()) {
    const bannedMeanwhile = counterOf(each) !== steps[i]!.key;
    if (!verdicts[i]!.fits && !bannedMeanwhile) banList.punish(each.rule, each.key, bans.get(each.rule)!.penalty);
  }
}
