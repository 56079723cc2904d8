import type { Limit } from '../limits/limit.js';

/** A rule with a longer period resumes as if it had this one. */
const LONGEST_PERIOD_MS = 60_000;
/** Time lost to a late timer is made up, this much at most. */
const CATCH_UP_MS = 20;

/** After a pause the key has all its tokens. This lets those who waited go at the rule's pace, and not all at once. */
export class ResumePace {
  /** When the next call may go. Undefined unless the waiters of a pause remain. */
  private nextAt: number | undefined;
  paused = false;

  /** Call before each round of decisions. */
  follow(pauseLeftMs: number, waiters: number, now: number): void {
    if (pauseLeftMs > 0) this.nextAt = now + pauseLeftMs;
    else if (waiters === 0) this.nextAt = undefined;
    else if (this.paused) this.nextAt = now;
    this.paused = pauseLeftMs > 0;
  }

  waitMs(now: number): number {
    return this.nextAt === undefined ? 0 : Math.max(0, this.nextAt - now);
  }

  /** How long these tokens take at that pace, if it holds. */
  timeFor({ limit, perMs, concurrent }: Limit, tokens: number): number {
    return this.nextAt === undefined || concurrent ? 0 : (tokens * Math.min(perMs, LONGEST_PERIOD_MS)) / limit;
  }

  take(limit: Limit, tokens: number, now: number): void {
    if (this.nextAt !== undefined) this.nextAt = Math.max(this.nextAt, now - CATCH_UP_MS) + this.timeFor(limit, tokens);
  }
}
