import type { Limit } from '../../core/limit.js';
import type { Step, Verdict } from '../../core/step.js';
import type { Level } from '../../proto/gen/weir/v1/peer.js';

/** In each of two generations. A long key counts as several. */
const MAX_KEYS = 50_000;
/** Below this part of its capacity, a key's usage is not worth the memory. */
const WORTH_KEEPING = 1 / 16;

interface Heard {
  remaining: number;
  resetMs: number;
  at: number;
}

type Generation = Map<string, Map<string, Heard>>;

/** What Redis last said of each key that is in use, for the key's owner to start from if Redis fails. */
export class Levels {
  // By rule and then key, so that a look-up builds no string.
  private young: Generation = new Map();
  private old: Generation = new Map();
  private size = 0;

  remember(steps: readonly Step[], verdicts: readonly Verdict[], now: number): void {
    if (this.size >= MAX_KEYS) [this.old, this.young, this.size] = [this.young, new Map(), 0];
    let last: Limit | undefined;
    let keys!: Map<string, Heard>;
    for (let i = 0; i < steps.length; i++) {
      const { limit, key } = steps[i]!;
      const { remaining, resetMs } = verdicts[i]!;
      // Permits are renewed, which counts them again wherever they are then kept.
      if (limit.concurrent) continue;
      if (limit !== last) {
        last = limit;
        keys = this.young.get(limit.rule) ?? new Map();
        this.young.set(limit.rule, keys);
      }
      const heard = keys.size === 0 ? undefined : keys.get(key);
      if (heard) {
        heard.remaining = remaining;
        heard.resetMs = resetMs;
        heard.at = now;
      } else if (remaining <= limit.capacity * (1 - WORTH_KEEPING)) {
        keys.set(key, { remaining, resetMs, at: now });
        this.size += 1 + (key.length >> 6);
      }
    }
  }

  forget(rule: string, key: string): void {
    for (const generation of [this.young, this.old]) generation.get(rule)?.delete(key);
  }

  /** The levels of these steps' keys. Each is given out once. */
  take(steps: readonly Step[], now: number): Level[] {
    const levels: Level[] = [];
    for (const { limit, key } of steps) {
      const generations = [this.young.get(limit.rule), this.old.get(limit.rule)];
      const heard = generations[0]?.get(key) ?? generations[1]?.get(key);
      if (heard === undefined) continue;
      for (const keys of generations) keys?.delete(key);
      const { remaining, resetMs, at } = heard;
      if (now - at < resetMs) levels.push({ rule: limit.rule, key, remaining, resetMs, ageMs: now - at });
    }
    return levels;
  }
}
