import { counterId } from '../../core/limits/step.js';
import type { KeyStats } from '../../proto/gen/weir/v1/stats.js';
import type { NameFilter } from './history.js';

/** A key with more than one part in this many of a pane's weight is never lost. */
const SURE_KEYS = 512;
/** A sketch answers from the pane that is filling and the one before, so it forgets within twice this. */
const PANE_MS = 5000;

interface Entry {
  readonly rule: string;
  readonly key: string;
  allowed: number;
  refused: number;
  /** Decides whether the key is kept when the sketch is full. */
  credit: number;
}

/** Adds up the entries that name the same key, and keeps the `most` heaviest. */
export function heaviest(keys: Iterable<KeyStats>, weigh: Weigh, most: number): KeyStats[] {
  const sums = new Map<string, KeyStats>();
  for (const each of keys) {
    const id = counterId(each.rule, each.key);
    const sum = sums.get(id);
    if (sum === undefined) {
      sums.set(id, { ...each });
      continue;
    }
    sum.allowedPerSecond += each.allowedPerSecond;
    sum.refusedPerSecond += each.refusedPerSecond;
  }
  const weight = (each: KeyStats): number => weigh(each.allowedPerSecond, each.refusedPerSecond);
  return [...sums.values()].sort((a, b) => weight(b) - weight(a)).slice(0, most);
}

export type Weigh = (allowed: number, refused: number) => number;
export const BY_CALLS: Weigh = (allowed, refused) => allowed + refused;
export const BY_REFUSALS: Weigh = (_, refused) => refused;

/** The heaviest recent keys, in bounded memory: a Misra-Gries summary that is thinned by half when it is full. */
export class KeySketch {
  private pane = 0;
  private filling = new Map<string, Entry>();
  private before = new Map<string, Entry>();

  constructor(private readonly weigh: Weigh) {}

  get size(): number {
    return this.filling.size + this.before.size;
  }

  add(rule: string, key: string, allowed: number, refused: number, now: number): void {
    this.turn(now);
    const credit = this.weigh(allowed, refused);
    if (credit === 0 && this.filling.size === 0) return;
    const id = counterId(rule, key);
    const entry = this.filling.get(id);
    if (entry) {
      entry.allowed += allowed;
      entry.refused += refused;
      entry.credit += credit;
    } else if (credit > 0) {
      if (this.filling.size >= 2 * SURE_KEYS) this.thin();
      this.filling.set(id, { rule, key, allowed, refused, credit });
    }
  }

  /** Of every rule, if `only` is empty. */
  top(most: number, only: string, now: number, scope?: NameFilter): KeyStats[] {
    this.turn(now);
    const seconds = (PANE_MS + (now % PANE_MS)) / 1000;
    const rates = [...this.before.values(), ...this.filling.values()]
      .filter(({ rule }) => (only === '' || rule === only) && (scope?.(rule) ?? true))
      .map(({ rule, key, allowed, refused }) => ({
        rule,
        key,
        allowedPerSecond: allowed / seconds,
        refusedPerSecond: refused / seconds,
        shadowedPerSecond: 0,
      }));
    return heaviest(rates, this.weigh, most);
  }

  private turn(now: number): void {
    const pane = Math.floor(now / PANE_MS);
    if (pane === this.pane) return;
    this.before = pane === this.pane + 1 ? this.filling : new Map();
    this.filling = new Map();
    this.pane = pane;
  }

  private thin(): void {
    const credits = new Float64Array(this.filling.size);
    let i = 0;
    for (const { credit } of this.filling.values()) credits[i++] = credit;
    const median = credits.sort()[SURE_KEYS]!;
    for (const [id, entry] of this.filling) {
      entry.credit -= median;
      if (entry.credit <= 0) this.filling.delete(id);
    }
  }
}
