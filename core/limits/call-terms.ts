import { checkCount, checkKey } from '../input.js';
import { checkAnchor } from './calendar.js';

/** What a call may say of its key, beyond what the rules do. */
export interface CallTerms {
  /** One of the rule's `plans`. */
  plan?: string | undefined;
  /** In place of the rule's or the plan's, if the rule has `callerLimit`. */
  limit?: number | undefined;
  /** For a rule with `resets`: a date such as `2026-03-31`, whose day each period starts on. */
  anchor?: string | undefined;
}

export const TERM_NAMES = ['plan', 'limit', 'anchor'] as const satisfies readonly (keyof CallTerms)[];

/** Undefined if there are none. A database's null counts as none. Throws if one is malformed. */
export function termsIn(given: CallTerms | undefined): CallTerms | undefined {
  if (given == null || (given.plan == null && given.limit == null && given.anchor == null)) return undefined;
  const { plan, limit, anchor } = given;
  if (plan != null) checkKey(plan, 'plan');
  if (limit != null) checkCount(limit, 'limit');
  if (anchor != null) checkAnchor(anchor);
  return { plan: plan ?? undefined, limit: limit ?? undefined, anchor: anchor ?? undefined };
}

export function sameTerms(a: CallTerms | undefined, b: CallTerms | undefined): boolean {
  return TERM_NAMES.every((name) => (a?.[name] ?? undefined) === (b?.[name] ?? undefined));
}
