import type { Limit } from '../limits/limit.js';
import { CHARGE, type Step } from '../limits/step.js';

/** A key counts as contended for this long after the last sign of it. */
export const CONTENDED_MS = 3000;
/** A waiter takes its place in a leaky bucket only this shortly before its turn, so that giving up earlier is free. */
export const PACING_AHEAD_MS = 20;

/** A request, put to the owner of one of its keys. See `Tickets` in limiter.proto. */
export interface Ticket {
  readonly steps: readonly Step[];
  /** The index of the step whose key it is in line for. */
  readonly index: number;
  /** 0 for a call that does not wait. */
  readonly waitMs: number;
  /** It waits only if a leaky bucket's queue has room for it. */
  readonly withinBurst: boolean;
}

/**
 * Whether keys with this limit can have a line. A shadow rule refuses nothing, a lockout must see every refusal, and an
 * optimistic key is decided by its clients.
 */
export function hasLines({ understood, shadow, lockout, optimistic }: Limit): boolean {
  return understood && !shadow && lockout === undefined && !optimistic;
}

/** Whether this step is one that a line orders. */
export function takesTurns({ limit, operation, cost }: Step): boolean {
  return operation === CHARGE && cost > 0 && cost <= limit.capacity && hasLines(limit);
}
