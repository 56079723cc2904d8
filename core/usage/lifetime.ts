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

/** Whether that holds for any key. */
export function isSlower(after: Rule, before: Rule): boolean {
  const keys = [...after.overrides.keys(), ...before.overrides.keys()];
  return outlasts(after.base, before.base) || keys.some((key) => outlasts(after.limitFor(key), before.limitFor(key)));
}
