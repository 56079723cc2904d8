import type { LocalRule } from './local-rule.js';

/** This many calls in one watch make a key busy. At a lower rate, renewals would cost more than its calls do. */
export const BUSY_CALLS = 5;
const WATCH_MS = 500;
const MAX_KEYS = 50_000;

/** Counts the calls on keys that could be leased and are not. */
export class RecentCalls {
  private readonly rules = new Set<LocalRule>();
  private keys = 0;
  private since = performance.now();

  /** Returns the key's calls in this watch, this one included. */
  count(local: LocalRule, key: string): number {
    const calls = (local.calls.get(key) ?? 0) + 1;
    if (calls === 1) {
      if (this.keys >= MAX_KEYS) this.restart(performance.now());
      if (local.calls.size === 0) this.rules.add(local);
      this.keys++;
    }
    local.calls.set(key, calls);
    return calls;
  }

  age(now: number): void {
    if (now - this.since >= WATCH_MS) this.restart(now);
  }

  private restart(now: number): void {
    for (const local of this.rules) local.calls.clear();
    this.rules.clear();
    this.keys = 0;
    this.since = now;
  }
}
