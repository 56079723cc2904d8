import { MAX_WAIT_MS } from '../../core/input.js';
import type { Lease } from '../../core/leases/lease.js';
import type { Limit } from '../../core/limits/limit.js';
import { join, type Step, type Verdict, verdict } from '../../core/limits/step.js';
import type { LocalRule } from './local-rule.js';

/** One check of a request that is being decided. */
export interface PendingCheck {
  readonly local: LocalRule;
  step: Step;
  verdict: Verdict | undefined;
  /** The lease that was asked, when, and whether it gave the tokens. */
  lease: Lease | undefined;
  askedAt: number;
  leased: boolean;
  /** Its verdict is the store's answer to this very request. */
  asked: boolean;
}

export function openSteps(parts: readonly PendingCheck[]): Step[] {
  if (parts.length === 1) return [parts[0]!.step];
  return join(parts.filter((part) => part.verdict === undefined).map((part) => part.step));
}

/** A queue that is longer than a timer can hold is cut short. */
export function longestDelay({ shadow, capacity, limit, perMs }: Limit, maxDelayMs: number): number {
  if (shadow) return Number.POSITIVE_INFINITY;
  return capacity * perMs > limit * MAX_WAIT_MS ? Math.min(maxDelayMs, MAX_WAIT_MS) : maxDelayMs;
}

export function leaseVerdict(lease: Lease, fits: boolean, waitMs: number): Verdict {
  const { remaining, resetMs, chargedAt } = lease.grant;
  return verdict(
    fits,
    fits ? lease.held + remaining : 0,
    waitMs,
    resetMs,
    chargedAt,
    fits ? lease.degraded : lease.grant.degraded,
  );
}
