import { tokensIn } from '../../core/leases/terms.js';
import type { Limit } from '../../core/limits/limit.js';
import type { Clock } from '../../runtime/clock.js';
import type { LocalRule } from '../limits/local-rule.js';

/** This many calls in one watch make a key busy. */
export const BUSY_CALLS = 5;
const LONGEST_WATCH_MS = 500;
const MANY_CALLS = 10_000;
const MAX_KEYS = 50_000;

/** Counts the calls on keys that could be leased and are not. */
export class RecentCalls {
  private readonly rules = new Set<LocalRule>();
  private keys = 0;
  private calls = 0;
  /** The watch ends at the next `age`, so only busier keys are leased. */
  private brief = false;
  private since: number;

  constructor(private readonly clock: Clock) {
    this.since = clock.now();
  }

  /** Returns the key's calls in this watch, this one included. */
  count(local: LocalRule, limit: Limit, key: string): number {
    const calls = (local.calls.get(key) ?? 0) + 1;
    if (calls === 1) {
      if (this.keys >= MAX_KEYS) this.restart(this.clock.now());
      if (local.calls.size === 0) this.rules.add(local);
      this.keys++;
    }
    // Many calls travel in large batches, where each costs little. And light holders' stocks would empty a small bucket.
    if (++this.calls >= MANY_CALLS || limit.capacity < tokensIn(limit, 1000)) this.brief = true;
    local.calls.set(key, calls);
    return calls;
  }

  /** Starts a new watch if this one is over. */
  age(now: number): void {
    if (this.brief || now - this.since >= LONGEST_WATCH_MS) this.restart(now);
  }

  private restart(now: number): void {
    for (const local of this.rules) local.calls.clear();
    this.rules.clear();
    this.keys = this.calls = 0;
    this.brief = false;
    this.since = now;
  }
}
