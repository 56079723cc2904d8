import { tokensIn } from '../../core/leases/terms.js';
import type { Limit } from '../../core/limits/limit.js';
import type { Clock } from '../../runtime/clock.js';

/** A key with this many calls in one sampling window is worth a lease. */
export const BUSY_CALLS = 5;
const LONGEST_WINDOW_MS = 500;
const MANY_CHECKS = 10_000;
const MAX_KEYS = 50_000;

/** The stocks of many light holders would empty it. */
export function isSmallBucket(limit: Limit): boolean {
  return limit.capacity < tokensIn(limit, 1000);
}

/** Counts the calls on keys that could be leased and are not. */
export class RecentCalls {
  private readonly rules = new Set<Map<string, number>>();
  private keys = 0;
  private sent = 0;
  /** The window ends at the next `age`, so only busier keys are leased. */
  private brief = false;
  private since: number;

  constructor(private readonly clock: Clock) {
    this.since = clock.now();
  }

  /** `byKey` holds one rule's counts. Returns the key's calls in this window, this one included. */
  count(byKey: Map<string, number>, limit: Limit, key: string): number {
    const calls = (byKey.get(key) ?? 0) + 1;
    if (calls === 1) {
      if (this.keys >= MAX_KEYS) this.restart(this.clock.now());
      if (byKey.size === 0) this.rules.add(byKey);
      this.keys++;
    }
    if (isSmallBucket(limit)) this.brief = true;
    byKey.set(key, calls);
    return calls;
  }

  /** Counts checks that go to the store. A lease is worth less to a client that sends very many, in large batches. */
  countSent(checks: number): void {
    this.sent += checks;
    if (this.sent >= MANY_CHECKS) this.brief = true;
  }

  /** Starts a new sampling window if this one is over. */
  age(now: number): void {
    if (this.brief || now - this.since >= LONGEST_WINDOW_MS) this.restart(now);
  }

  private restart(now: number): void {
    for (const byKey of this.rules) byKey.clear();
    this.rules.clear();
    this.keys = this.sent = 0;
    this.brief = false;
    this.since = now;
  }
}
