import type { Limit } from '../limits/limit.js';
import { tokensIn } from './terms.js';

/** The time constant of the moving average. */
const MEMORY_MS = 500;

/** How much of a key's rate reaches its holders. Under overload, the rest has gone to callers with no lease. */
export class LeasedFraction {
  private average = 1;
  private tokens = 0;
  private at = Number.NEGATIVE_INFINITY;

  get part(): number {
    return Math.max(0.01, Math.min(1, this.average));
  }

  /** Tokens that holders took straight from the store, less those that they handed back. */
  count(tokens: number): void {
    this.tokens += tokens;
  }

  /** Notes a draw: what holders have had since the last, against what accrued in that time. */
  drew(limit: Limit, tokens: number, overloaded: boolean, now: number): void {
    this.count(tokens);
    // After a stall, what overflowed the bucket went to nobody.
    const due = Math.min(limit.capacity, tokensIn(limit, now - this.at));
    if (!(due > 0)) return;
    const kept = Math.exp((this.at - now) / MEMORY_MS);
    this.average = this.average * kept + (overloaded ? this.tokens / due : 1) * (1 - kept);
    this.tokens = 0;
    this.at = now;
  }
}
