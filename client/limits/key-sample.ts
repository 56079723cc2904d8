import { SAMPLED_KEYS } from '../../core/usage/sampled-keys.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import { type Clock, systemClock } from '../../runtime/clock.js';
import { callsOf, heaviestKeys, refusalsOf } from './key-counts.js';

const SAMPLED_CHARACTERS = 64 * 1024;
const COUNTED_CHARACTERS = 256 * 1024;

/** Leaves out the keys that would make a report large. Its rules' counts stay whole. */
export function withinRoom(usage: Usage[]): Usage[] {
  let room = SAMPLED_CHARACTERS;
  for (const kind of ['refusedKeys', 'allowedKeys'] as const) {
    for (const entry of usage) {
      const size = entry[kind].reduce((sum, key) => sum + key.length, 0);
      if (size > room) entry[kind] = [];
      else room -= size;
    }
  }
  const size = usage.reduce((sum, { keys }) => keys.reduce((more, { key }) => more + key.length, sum), 0);
  for (const entry of size > COUNTED_CHARACTERS ? usage : []) {
    entry.keys = heaviestKeys(
      entry.keys,
      Math.ceil((entry.keys.length * COUNTED_CHARACTERS) / size),
      callsOf,
      refusalsOf,
    );
  }
  return usage;
}

/**
 * Counts calls, and keeps the keys of a few, each call as likely as any other. It draws how many calls to skip
 * (Li's reservoir algorithm L), so nearly every call costs one addition and one comparison.
 */
export class KeySample {
  calls = 0;
  private nextAt = 1;
  private chance = 1;
  private keys: string[] = [];

  constructor(private readonly clock: Clock = systemClock) {}

  /** True if one of these calls was picked. */
  add(key: string, calls: number = 1): boolean {
    this.calls += calls;
    if (this.nextAt > this.calls) return false;
    while (this.nextAt <= this.calls) this.keep(key);
    return true;
  }

  /** Starts afresh. */
  take(): string[] {
    const { keys } = this;
    this.keys = [];
    this.calls = 0;
    this.nextAt = this.chance = 1;
    return keys;
  }

  private keep(key: string): void {
    const call = this.nextAt++;
    this.keys[call <= SAMPLED_KEYS ? call - 1 : Math.floor(this.clock.random() * SAMPLED_KEYS)] = key;
    if (call < SAMPLED_KEYS) return;
    this.chance *= (1 - this.clock.random()) ** (1 / SAMPLED_KEYS);
    // Kept a small integer, which the hot path compares fastest.
    this.nextAt += Math.min(2 ** 29, Math.log(1 - this.clock.random()) / Math.log1p(-this.chance)) | 0;
  }
}
