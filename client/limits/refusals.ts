import { type Step, type Verdict, verdict } from '../../core/step.js';
import type { LocalRule } from './local-rule.js';

const LONGEST_MS = 1000;
/** For one made without the store, so that its return is soon noticed. */
const LONGEST_DEGRADED_MS = 250;
const MAX_REFUSALS = 50_000;

/** A long key counts as several. */
const weightOf = (key: string): number => 1 + (key.length >> 7);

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

  remember(local: LocalRule, s: Step, v: Verdict, heardAt: number): void {
    // A permit may come back at any moment.
    if (s.limit.concurrent) return;
    // A refusal for want of patience says nothing about a caller who will wait.
    if (this.size >= MAX_REFUSALS || s.bound !== Number.POSITIVE_INFINITY) return;
    if (!local.refusals.has(s.key)) this.size += weightOf(s.key);
    const until = heardAt + Math.min(v.waitMs, v.degraded ? LONGEST_DEGRADED_MS : LONGEST_MS);
    local.refusals.set(s.key, { cost: s.cost, heardAt, until, verdict: v });
    this.rules.add(local);
  }

  recall(local: LocalRule, key: string, cost: number): Verdict | undefined {
    const refusal = local.refusals.size === 0 ? undefined : local.refusals.get(key);
    if (refusal === undefined || cost < refusal.cost) return undefined;
    const now = performance.now();
    if (now >= refusal.until) return undefined;
    const age = now - refusal.heardAt;
    const { remaining, waitMs, resetMs, at, degraded } = refusal.verdict;
    // The refusal was of a smaller cost, which waiting could help.
    const never = cost > local.rule.limitFor(key).capacity;
    return verdict(
      false,
      remaining,
      never ? Number.POSITIVE_INFINITY : waitMs - age,
      Math.max(0, resetMs - age),
      at,
      degraded,
    );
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
