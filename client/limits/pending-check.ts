import { quote } from '../../core/error.js';
import { checkCount, checkKey, checkLength, invalid, MAX_CHECKS, MAX_WAIT_MS } from '../../core/input.js';
import type { Lease } from '../../core/leases/lease.js';
import { termsIn } from '../../core/limits/call-terms.js';
import { flowIn, priorityFault } from '../../core/limits/flow.js';
import type { Limit } from '../../core/limits/limit.js';
import { join, type Step, step, type Verdict, verdict } from '../../core/limits/step.js';
import type { OptimisticKey } from '../optimistic/keys.js';
import type { AcquireMode, Check } from './check.js';
import type { LocalRule } from './local-rule.js';
import type { LocalRules } from './local-rules.js';

/** One check of a request that is being decided. */
export interface PendingCheck {
  readonly local: LocalRule;
  step: Step;
  verdict: Verdict | undefined;
  /** The lease that was asked, when, and whether it gave the tokens. */
  lease: Lease | undefined;
  askedAt: number;
  leased: boolean;
  /** Set while it holds part of an optimistic key's allowance. */
  optimistic: OptimisticKey | undefined;
  /** Its verdict is the store's answer to this very request. */
  asked: boolean;
  /** Its key is paused, so it is refused whatever the store says. */
  paused: boolean;
}

/** Throws if the request is malformed, or names an unknown rule. */
export function pendingChecks(rules: LocalRules, checks: readonly Check[], mode: AcquireMode): PendingCheck[] {
  if (!Array.isArray(checks) || checks.length === 0) throw invalid('a request needs at least one check');
  if (checks.length === 1) return [pendingCheck(rules, checks[0], mode)];
  checkLength(checks.length, 'checks', MAX_CHECKS);
  return checks.map((check) => pendingCheck(rules, check, mode));
}

function pendingCheck(rules: LocalRules, check: Check, { operation, maxDelayMs }: AcquireMode): PendingCheck {
  if (typeof check !== 'object' || check === null) throw invalid(`a check is { rule, key }, not ${quote(check)}`);
  const { rule, key } = check;
  const cost = check.cost ?? 1;
  checkKey(key);
  if (cost !== 1) checkCount(cost, 'cost');
  const local = rules.get(rule) ?? rules.standIn(rule);
  const terms = termsIn(check);
  // Before the rules have come, the node will judge the terms.
  const fault = terms && rules.get(rule)?.rule.faultIn(key, terms);
  if (fault) throw fault;
  const limit = local.rule.limitFor(key, terms);
  const flow = flowIn(check);
  const unknown = flow && priorityFault(limit, flow.priority);
  if (unknown) throw unknown;
  return {
    local,
    step: step(limit, key, operation, cost, longestDelay(limit, maxDelayMs), false, flow),
    verdict: undefined,
    lease: undefined,
    askedAt: 0,
    leased: false,
    optimistic: undefined,
    asked: false,
    paused: false,
  };
}

/** The steps of the checks that have no verdict yet, as one request. */
export function openSteps(parts: readonly PendingCheck[]): Step[] {
  if (parts.length === 1) return [parts[0]!.step];
  return join(parts.filter((part) => part.verdict === undefined).map((part) => part.step));
}

/** How long the store may make a call wait its turn. No wait may be longer than a timer can hold. */
function longestDelay({ traits, understood, shadow, capacity, limit, perMs }: Limit, maxDelayMs: number): number {
  // A rule from a newer node may pace calls, whatever it looks like here.
  if (shadow || (understood && !traits.paces)) return Number.POSITIVE_INFINITY;
  return !understood || capacity * perMs > limit * MAX_WAIT_MS ? Math.min(maxDelayMs, MAX_WAIT_MS) : maxDelayMs;
}

export function leaseVerdict(lease: Lease, fits: boolean, waitMs: number): Verdict {
  const { resetMs, chargedAt } = lease;
  return verdict(
    fits,
    fits ? lease.remaining : 0,
    waitMs,
    resetMs,
    chargedAt,
    fits ? lease.degraded : lease.grant.degraded,
  );
}
