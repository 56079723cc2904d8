import { CONTENDED_MS } from './ticket.js';

export const MAX_CONTENDED_KEYS = 20_000;

/** The keys that a process has lately heard to be contended. */
export class ContendedKeys {
  size = 0;
  /** When each stops being so, by rule and key, so that a look-up builds no string. */
  private readonly byRule = new Map<string, Map<string, number>>();

  has(rule: string, key: string): boolean {
    return this.size > 0 && this.byRule.get(rule)?.has(key) === true;
  }

  add(rule: string, key: string, now: number): void {
    if (!this.has(rule, key)) {
      if (this.size >= MAX_CONTENDED_KEYS) return;
      this.size++;
    }
    this.byRule.set(rule, (this.byRule.get(rule) ?? new Map<string, number>()).set(key, now + CONTENDED_MS));
  }

  sweep(now: number): void {
    for (const [rule, keys] of this.byRule) {
      for (const [key, until] of keys) if (until <= now && keys.delete(key)) this.size--;
      if (keys.size === 0) this.byRule.delete(rule);
    }
  }
}
