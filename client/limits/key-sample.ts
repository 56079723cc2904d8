import type { Usage } from '../../proto/gen/weir/v1/limiter.js';

/** The most keys of one kind that a report holds for a rule. */
export const SAMPLED_KEYS = 8;
const SAMPLED_CHARACTERS = 64 * 1024;

/** Leaves out the samples that would make a report large. Its counts stay whole. */
export function withinRoom(usage: Usage[]): Usage[] {
  let room = SAMPLED_CHARACTERS;
  for (const kind of ['refusedKeys', 'allowedKeys'] as const) {
    for (const entry of usage) {
      const size = entry[kind].reduce((sum, key) => sum + key.length, 0);
      if (size > room) entry[kind] = [];
      else room -= size;
    }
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

  add(key: string, calls: number = 1): void {
    this.calls += calls;
    while (this.nextAt <= this.calls) this.keep(key);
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
    this.keys[call <= SAMPLED_KEYS ? call - 1 : Math.floor(Math.random() * SAMPLED_KEYS)] = key;
    if (call < SAMPLED_KEYS) return;
    this.chance *= (1 - Math.random()) ** (1 / SAMPLED_KEYS);
    // Kept a small integer, which the hot path compares fastest.
    this.nextAt += Math.min(2 ** 29, Math.log(1 - Math.random()) / Math.log1p(-this.chance)) | 0;
  }
}
