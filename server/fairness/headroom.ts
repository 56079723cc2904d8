import { MAX_CONTENDED_KEYS } from '../../core/fairness/contended-keys.js';
import { CONTENDED_MS } from '../../core/fairness/ticket.js';
import type { Step, Verdict } from '../../core/limits/step.js';

/** A key with priorities goes through its line once less than this part of it is free. */
const LEAST_FREE = 2 / 3;

interface Level {
  /** What the store last said is free, and the tokens that this node has asked of it since. */
  remaining: number;
  inFlight: number;
  heardAt: number;
  /** When it last had too little free. The line must see all of a key's calls for a while, to know what to expect. */
  lowAt: number;
}

/**
 * A guarantee cannot wait for the first refusal: by then a flood has taken everything. So on a rule with priorities, a
 * node sends straight to the store only its part of what the key has free beyond `LEAST_FREE`.
 */
export class Headroom {
  private readonly byRule = new Map<string, Map<string, Level>>();
  private size = 0;

  /** Whether this step may go straight to the store. If so, it counts as in flight until `answered`. */
  take({ limit, key, cost }: Step, nodes: number, now: number): boolean {
    const level = this.levelOf(limit.rule, key) ?? this.open(limit.rule, key, limit.capacity, now);
    // With no room to remember it, a key is taken to be full.
    const { remaining, inFlight } = level ?? { remaining: limit.capacity, inFlight: 0 };
    if (level && now - level.lowAt < CONTENDED_MS) return false;
    if ((inFlight + cost) * nodes > remaining - limit.capacity * LEAST_FREE) return false;
    if (level) level.inFlight += cost;
    return true;
  }

  /** `v` is the verdict on a step, if it got one. `taken` says that `take` had let it through. */
  answered({ limit, key, cost }: Step, v: Verdict | undefined, taken: boolean, now: number): void {
    const level = this.levelOf(limit.rule, key);
    if (level === undefined) return;
    if (taken) level.inFlight = Math.max(0, level.inFlight - cost);
    level.remaining = v?.remaining ?? 0;
    level.heardAt = now;
    if (level.remaining < limit.capacity * LEAST_FREE) level.lowAt = now;
  }

  sweep(now: number): void {
    for (const [rule, levels] of this.byRule) {
      for (const [key, { heardAt }] of levels) if (now - heardAt > CONTENDED_MS && levels.delete(key)) this.size--;
      if (levels.size === 0) this.byRule.delete(rule);
    }
  }

  private levelOf(rule: string, key: string): Level | undefined {
    return this.byRule.get(rule)?.get(key);
  }

  private open(rule: string, key: string, remaining: number, now: number): Level | undefined {
    if (this.size >= MAX_CONTENDED_KEYS) return undefined;
    const level = { remaining, inFlight: 0, heardAt: now, lowAt: Number.NEGATIVE_INFINITY };
    this.byRule.set(rule, (this.byRule.get(rule) ?? new Map<string, Level>()).set(key, level));
    this.size++;
    return level;
  }
}
