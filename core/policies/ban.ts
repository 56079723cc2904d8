import { compileLimit, type Limit } from '../limits/limit.js';
import { compilePenalty, type Penalty } from '../limits/penalty.js';
import type { PolicySpec } from './spec.js';

/** The prefix of the name of the counters of a rule's refusals. No user's rule can have such a name. */
export const STRIKES = '#strikes/';

export interface BanRule {
  /** Holds the refusals that a key may have. The first that does not fit bans it. */
  readonly strikes: Limit;
  readonly penalty: Penalty;
}

/** By the name of the rule whose refusals count. */
export function compileBans(policies: Record<string, PolicySpec>): Map<string, BanRule> {
  const bans = new Map<string, BanRule>();
  for (const { rule, ban } of Object.values(policies).flatMap(({ limits = [] }) => limits)) {
    if (ban === undefined) continue;
    const strikes = compileLimit(STRIKES + rule, { limit: ban.after - 1, per: ban.within });
    bans.set(rule, { strikes, penalty: compilePenalty(ban, strikes.perMs) });
  }
  return bans;
}
