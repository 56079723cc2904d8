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

/**
 * Whether that holds for any key. The two rules may share one table of overrides, so `replaced` gives the earlier
 * settings of the keys that have changed. Other keys are looked at only if the rule's `fieldsChanged`.
 */
export function isSlower(
  after: Rule,
  before: Rule,
  replaced: ReadonlyMap<string, string | null>,
  fieldsChanged: boolean,
): boolean {
  if (outlasts(after.base, before.base)) return true;
  for (const [key, was] of replaced) if (outlasts(after.limitFor(key), before.limitWith(was ?? undefined))) return true;
  if (!fieldsChanged) return false;
  const kept = new Set<string>();
  for (const [key, settings] of after.overrides) if (!replaced.has(key)) kept.add(settings);
  return [...kept].some((settings) => outlasts(after.limitWith(settings), before.limitWith(settings)));
}
