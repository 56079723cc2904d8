import type { LastGoodSpec } from '../../core/rules/rules.js';
import { parseDuration } from '../../core/text/duration.js';
import type { Clock } from '../../runtime/clock.js';
import type { Why } from './options.js';

/** With its length first, no key can run into the cache key beside it. */
function nameOf(key: string, cacheKey: string): string {
  return `${key.length}:${key}${cacheKey}`;
}

/** One dependency's latest results. When it is full, the oldest goes. */
export class LastGood {
  private readonly results = new Map<string, { value: unknown; at: number }>();
  private maxAgeMs = 0;
  private maxEntries = 0;

  constructor(private readonly clock: Clock) {}

  change({ maxAge = '5m', maxEntries = 1000 }: LastGoodSpec = {}): void {
    this.maxAgeMs = parseDuration(maxAge);
    this.maxEntries = maxEntries;
    this.trim();
  }

  keep(key: string, cacheKey: string, value: unknown): void {
    const name = nameOf(key, cacheKey);
    this.results.delete(name);
    this.results.set(name, { value, at: this.clock.now() });
    if (this.results.size > this.maxEntries) this.trim();
  }

  recall(key: string, cacheKey: string): Why['lastGood'] {
    const kept = this.results.get(nameOf(key, cacheKey));
    if (kept === undefined) return undefined;
    const ageMs = this.clock.now() - kept.at;
    return ageMs <= this.maxAgeMs ? { value: kept.value, ageMs: Math.floor(ageMs) } : undefined;
  }

  private trim(): void {
    for (const name of this.results.keys()) {
      if (this.results.size <= this.maxEntries) return;
      this.results.delete(name);
    }
  }
}
