// How long usage counts, when its rule changes.
import type { Limit } from '../limits/limit.js';
import type { Rule } from '../rules/rules.js';

/** Whether usage may count for longer under `after`. */
export function outlasts(after: Limit, before: Limit): boolean {
  if (after.algorithm !== before.algorithm || after.warmUpMs > before.warmUpMs) return true;
  if (after.traits.bucket) return after.limit / after.perMs < before.limit / before.perMs;
  if (after.calendar) return after.calendar !== before.calendar;
  return after.traits.aligned ? after.perMs !== before.perMs : after.perMs > before.perMs;
}

/** Whether that holds for the rule itself. Its plans and overrides are looked at only if its `fieldsChanged`. */
export function isSlower(after: Rule, before: Rule, fieldsChanged: boolean): boolean {
  if (!fieldsChanged) return outlasts(after.base, before.base);
  const plans = after.planNames.map((plan) => JSON.stringify({ plan }));
  const all = new Set([undefined, ...plans, ...after.overrides.values()]);
  return [...all].some((settings) => outlasts(after.limitWith(settings), before.limitWith(settings)));
}

/**
 * The keys for which it holds because their override has changed. The two rules may share one table of overrides, so
 * `replaced` gives the earlier settings.
 */
export function slowerKeys(after: Rule, before: Rule, replaced: Iterable<readonly [string, string | null]>): string[] {
  return [...replaced].flatMap(([key, was]) =>
    outlasts(after.limitFor(key), before.limitWith(was ?? undefined)) ? [key] : [],
  );
}
