import { type Flow, sameFlow } from '../../core/limits/flow.js';
import type { Limit } from '../../core/limits/limit.js';
import { isBarelyUsed } from '../../core/limits/reset.js';
import { type Step, type Verdict, verdict } from '../../core/limits/step.js';
import type { Clock } from '../../runtime/clock.js';

/** The longest that a refusal is remembered. */
const LONGEST_MS = 1000;
/** For a refusal made without the store, so that the store's return is soon noticed. */
const LONGEST_DEGRADED_MS = 250;
/** On a contended key, this part of its period. The owner must see a tenant's demand to keep tokens for it. */
const CONTENDED_PART = 1 / 50;
const MAX_REFUSALS = 50_000;

/** A long key counts as several. */
const weightOf = (key: string): number => 1 + (key.length >> 7);

/** What the store said of one check of a request that it refused. The check itself may have fitted. */
export interface Refusal {
  readonly limit: Limit;
  readonly cost: number;
  readonly flow: Flow | undefined;
  readonly heardAt: number;
  readonly until: number;
  readonly verdict: Verdict;
}

/** One rule's refusals. */
type ByKey = Map<string, Refusal>;

/** Recent refusals by the store, so that a flood on one key is answered here. */
export class Refusals {
  private readonly rules = new Set<ByKey>();
  private size = 0;

  constructor(private readonly clock: Clock) {}

  /**
   * The store decided at some time between `askedAt` and now. To err on the safe side, the refusal's life is counted
   * from `askedAt`, and the wait that callers are told from now.
   */
  remember(byKey: ByKey, s: Step, v: Verdict, askedAt: number): void {
    if (!s.limit.understood) return;
    // A permit may come back at any moment.
    if (s.limit.concurrent && !v.fits) return;
    // No push would tell of this key's reset.
    if (!v.fits && v.waitMs < Number.POSITIVE_INFINITY && isBarelyUsed(s.limit, v)) return;
    // A caller who would not wait its turn was refused, but the next one may be willing to.
    if (this.size >= MAX_REFUSALS || s.maxDelayMs !== Number.POSITIVE_INFINITY) return;
    if (!byKey.has(s.key)) this.size += weightOf(s.key);
    const longestMs = Math.min(
      v.degraded ? LONGEST_DEGRADED_MS : LONGEST_MS,
      v.contended ? s.limit.perMs * CONTENDED_PART : LONGEST_MS,
    );
    const until = askedAt + Math.min(v.fits ? v.resetMs || longestMs : v.waitMs, longestMs);
    byKey.set(s.key, { limit: s.limit, cost: s.cost, flow: s.flow, heardAt: this.clock.now(), until, verdict: v });
    this.rules.add(byKey);
  }

  /**
   * The remembered verdict, if it was for the same cost, terms and tenant: the wait for another is unknown. With `fits`, it looks for a
   * check that fitted in a request which another check refused. That only fills in a refusal's details, and admits nothing.
   */
  recall(byKey: ByKey, { limit, key, cost, flow }: Step, fits: boolean): Verdict | undefined {
    const refusal = byKey.size === 0 ? undefined : byKey.get(key);
    if (refusal?.cost !== cost || refusal.limit.terms !== limit.terms || refusal.verdict.fits !== fits)
      return undefined;
    const now = this.clock.now();
    if (now >= refusal.until || !sameFlow(refusal.flow, flow)) return undefined;
    const age = now - refusal.heardAt;
    const { remaining, waitMs, resetMs, at, degraded, excess } = refusal.verdict;
    const v = verdict(fits, remaining, fits ? 0 : waitMs - age, Math.max(0, resetMs - age), at, degraded);
    v.excess = excess;
    return v;
  }

  sweep(now: number): void {
    this.size = 0;
    for (const byKey of this.rules) {
      for (const [key, refusal] of byKey) {
        if (refusal.until <= now) byKey.delete(key);
        else this.size += weightOf(key);
      }
      if (byKey.size === 0) this.rules.delete(byKey);
    }
  }
}
