import { tokensIn } from '../../core/leasing/terms.js';
import { isBucket, type Limit } from '../../core/limit.js';
import type { Step, Verdict } from '../../core/step.js';
import type { Level } from '../../proto/gen/weir/v1/peer.js';

/** In each of two generations. A long key counts as several. */
const MAX_KEYS = 50_000;
/** Below this part of its capacity, a key's usage is not worth the memory. */
const WORTH_KEEPING = 1 / 16;
const KEYS_A_SWEEP = 5000;

interface Heard {
  /** As it was then. */
  limit: Limit;
  remaining: number;
  resetMs: number;
  at: number;
}

type Generation = Map<string, Map<string, Heard>>;

const weightOf = (key: string): number => 1 + (key.length >> 6);

/** The same usage under a limit that may have changed since. */
function restated({ limit: then, remaining, resetMs }: Heard, limit: Limit): Pick<Level, 'remaining' | 'resetMs'> {
  if (limit === then) return { remaining, resetMs };
  const used = isBucket(then.algorithm) ? tokensIn(then, resetMs) : then.capacity - remaining;
  return {
    remaining: Math.max(0, remaining + limit.capacity - then.capacity),
    resetMs: isBucket(limit.algorithm) && limit.limit > 0 ? (used * limit.perMs) / limit.limit : resetMs,
  };
}

/** What Redis last said of each key that is in use, for the key's owner to start from if Redis fails. */
export class Levels {
  // By rule and then key, so that a look-up builds no string.
  private young: Generation = new Map();
  private old: Generation = new Map();
  /** Of the young generation. */
  private size = 0;
  private unswept = this.all();

  remember(steps: readonly Step[], verdicts: readonly Verdict[], now: number): void {
    if (this.size >= MAX_KEYS) {
      [this.old, this.young, this.size] = [this.young, new Map(), 0];
      // A sweep under way would keep the dropped generation alive.
      this.unswept = this.all();
    }
    let last: Limit | undefined;
    let keys!: Map<string, Heard>;
    let oldKeys: Map<string, Heard> | undefined;
    for (let i = 0; i < steps.length; i++) {
      const { limit, key } = steps[i]!;
      const { remaining, resetMs } = verdicts[i]!;
      // Permits are renewed, which counts them again wherever they are then kept.
      if (limit.concurrent) continue;
      if (limit !== last) {
        last = limit;
        keys = this.young.get(limit.rule) ?? new Map();
        this.young.set(limit.rule, keys);
        oldKeys = this.old.get(limit.rule);
      }
      const heard = keys.size === 0 ? undefined : keys.get(key);
      if (heard) {
        heard.limit = limit;
        heard.remaining = remaining;
        heard.resetMs = resetMs;
        heard.at = now;
        continue;
      }
      // Otherwise it would stand for the key whenever the newer level is not kept.
      oldKeys?.delete(key);
      if (remaining <= limit.capacity * (1 - WORTH_KEEPING)) {
        keys.set(key, { limit, remaining, resetMs, at: now });
        this.size += weightOf(key);
      }
    }
  }

  forget(rule: string, key: string): void {
    for (const generation of [this.young, this.old]) this.drop(generation, rule, key);
  }

  /** Drops levels whose usage has run out, so that they hold no memory and push out no others. Each call does a part. */
  sweep(now: number): void {
    for (let left = KEYS_A_SWEEP; left > 0; left--) {
      const next = this.unswept.next();
      if (next.done) {
        this.unswept = this.all();
        return;
      }
      const [generation, key, { limit, resetMs, at }] = next.value;
      if (now - at >= resetMs) this.drop(generation, limit.rule, key);
    }
  }

  /** The levels of these steps' keys. Each is given out once. */
  take(steps: readonly Step[], now: number): Level[] {
    const levels: Level[] = [];
    for (const { limit, key } of steps) {
      const { rule } = limit;
      const heard = this.young.get(rule)?.get(key) ?? this.old.get(rule)?.get(key);
      if (heard === undefined) continue;
      this.forget(rule, key);
      const ageMs = now - heard.at;
      if (ageMs < heard.resetMs) levels.push({ rule, key, ageMs, ...restated(heard, limit) });
    }
    return levels;
  }

  private drop(generation: Generation, rule: string, key: string): void {
    if (generation.get(rule)?.delete(key) && generation === this.young) this.size -= weightOf(key);
  }

  private *all(): Generator<[Generation, string, Heard], void> {
    for (const generation of [this.old, this.young]) {
      for (const [rule, keys] of generation) {
        for (const [key, heard] of keys) yield [generation, key, heard];
        if (keys.size === 0) generation.delete(rule);
      }
    }
  }
}
