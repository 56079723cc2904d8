import { type Step, type Verdict, verdict } from '../../core/limits/step.js';
import type { Clock } from '../../runtime/clock.js';
import type { LocalRule } from './local-rule.js';

const LONGEST_MS = 1000;
/** For one made without the store, so that its return is soon noticed. */
const LONGEST_DEGRADED_MS = 250;
const MAX_REFUSALS = 50_000;

/** A long key counts as several. */
const weightOf = (key: string): number => 1 + (key.length >> 7);

/** What the store said of one check of a request that it refused. The check itself may have fitted. */
export interface Refusal {
  readonly cost: number;
  readonly heardAt: number;
  readonly until: number;
  readonly verdict: Verdict;
}

/** Recent refusals by the store, so that a flood on one key is answered here. */
export class Refusals {
  private readonly rules = new Set<LocalRule>();
  private size = 0;

  constructor(private readonly clock: Clock) {}

  /** The store decided between `askedAt` and now. The refusal ends as if at the first, and its wait as if at the last. */
  remember(local: LocalRule, s: Step, v: Verdict, askedAt: number): void {
    // A permit may come back at any moment.
    if (s.limit.concurrent && !v.fits) return;
    // A refusal for want of patience says nothing about a caller who will wait.
    if (this.size >= MAX_REFUSALS || s.maxDelayMs !== Number.POSITIVE_INFINITY) return;
    if (!local.refusals.has(s.key)) this.size += weightOf(s.key);
    const longestMs = v.degraded ? LONGEST_DEGRADED_MS : LONGEST_MS;
    const until = askedAt + Math.min(v.fits ? v.resetMs || longestMs : v.waitMs, longestMs);
    local.refusals.set(s.key, { cost: s.cost, heardAt: this.clock.now(), until, verdict: v });
    this.rules.add(local);
  }

  /** Only for the same cost, since the wait for another is unknown. One that `fits` is no leave to go ahead. */
  recall(local: LocalRule, { key, cost }: Step, fits: boolean): Verdict | undefined {
    const refusal = local.refusals.size === 0 ? undefined : local.refusals.get(key);
    if (refusal?.cost !== cost || refusal.verdict.fits !== fits) return undefined;
    const now = this.clock.now();
    if (now >= refusal.until) return undefined;
    const age = now - refusal.heardAt;
    const { remaining, waitMs, resetMs, at, degraded } = refusal.verdict;
    return verdict(fits, remaining, fits ? 0 : waitMs - age, Math.max(0, resetMs - age), at, degraded);
  }

  sweep(now: number): void {
    this.size = 0;
    for (const local of this.rules) {
      for (const [key, refusal] of local.refusals) {
        if (refusal.until <= now) local.refusals.delete(key);
        else this.size += weightOf(key);
      }
      if (local.refusals.size === 0) this.rules.delete(local);
    }
  }
}
