import type { ShedReason } from '../../core/adaptive/shedding.js';
import type { Decision } from '../../core/limits/decision.js';

/** A call that was turned away by something other than a limit. */
export interface Refusal {
  readonly allowed: false;
  /** The breaker, the limit that led to the ban, the policy with the `deny` list, or `system`. */
  readonly rule: string;
  readonly key: string;
  readonly reason:
    | 'banned'
    | 'denied'
    | 'breaker-open'
    | 'ramping-up'
    | 'bulkhead-full'
    | 'no-instance'
    | 'unavailable'
    | ShedReason;
  /** Undefined if it is not known, or waiting cannot help. */
  readonly retryAfterMs: number | undefined;
}

/** What it returns is ignored. */
export type DecisionListener = (decision: Decision | Refusal) => unknown;
