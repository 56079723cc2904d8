import { counterId } from '../../core/limits/step.js';
import type { KeyStats } from '../../proto/gen/weir/v1/stats.js';
import type { KeyEstimate } from './key-counts.js';
import type { NameFilter } from './traffic.js';

/** A key with more than one part in this many of a pane's weight is never lost. */
const SURE_KEYS = 512;
/** A sketch answers from the pane that is filling and the one before, so it forgets within twice this. */
const PANE_MS = 5000;

/** An estimate is shown as it is once its standard deviation is under this part of it. */
const TRUSTED_WITHIN = 0.1;
/** Until then, it is shown less this many deviations. Of thousands of light keys, some always look heavy by chance. */
const DEVIATIONS = 3;

/** A number of calls, of which a part may be estimated from samples. */
class Estimate {
  private sum = 0;
  private variance = 0;
  private seen = 0;

  add(calls: number, { scale, variance }: KeyEstimate): void {
    if (calls === 0) return;
    this.sum += calls;
    this.variance += variance;
    this.seen += calls / Math.max(1, scale);
  }

  /** As many as the samples support, here and in `other` together. */
  supported(other: Estimate = NOTHING): number {
    const sum = this.sum + other.sum;
    const deviation = Math.sqrt(this.variance + other.variance);
    return deviation <= TRUSTED_WITHIN * sum ? sum : Math.max(this.seen + other.seen, sum - DEVIATIONS * deviation);
  }
}

const NOTHING: Estimate = new Estimate();

interface Entry {
  readonly rule: string;
  readonly key: string;
  readonly allowed: Estimate;
  readonly refused: Estimate;
  readonly shadowed: Estimate;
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
    sum.shadowedPerSecond += each.shadowedPerSecond;
  }
  const weight = (each: KeyStats): number =>
    weigh(each.allowedPerSecond, each.refusedPerSecond, each.shadowedPerSecond);
  return [...sums.values()].sort((a, b) => weight(b) - weight(a)).slice(0, most);
}

export type Weigh = (allowed: number, refused: number, shadowed: number) => number;
export const BY_CALLS: Weigh = (allowed, refused) => allowed + refused;
export const BY_REFUSALS: Weigh = (_, refused) => refused;
export const BY_SHADOWED: Weigh = (_allowed, _refused, shadowed) => shadowed;

/** The heaviest recent keys, in bounded memory: a Misra-Gries summary that is thinned by half when it is full. */
export class KeySketch {
  private pane = 0;
  private filling = new Map<string, Entry>();
  private before = new Map<string, Entry>();

  constructor(private readonly weigh: Weigh) {}

  get size(): number {
    return this.filling.size + this.before.size;
  }

  /** Counts that are `ageMs` old go to the pane of their time, if the sketch still has it. */
  add(rule: string, counts: KeyEstimate, now: number, ageMs: number = 0): void {
    this.turn(now);
    const { key, allowed, refused, shadowed } = counts;
    const credit = this.weigh(allowed, refused, shadowed);
    const panesAgo = this.pane - Math.floor((now - ageMs) / PANE_MS);
    const pane = panesAgo === 0 ? this.filling : this.before;
    if (panesAgo > 1 || (credit === 0 && this.size === 0)) return;
    const id = counterId(rule, key);
    let entry = pane.get(id);
    if (entry === undefined) {
      if (credit === 0 && !this.before.has(id)) return;
      if (pane.size >= 2 * SURE_KEYS) thin(pane);
      entry = { rule, key, allowed: new Estimate(), refused: new Estimate(), shadowed: new Estimate(), credit: 0 };
      pane.set(id, entry);
    }
    entry.allowed.add(allowed, counts);
    entry.refused.add(refused, counts);
    entry.shadowed.add(shadowed, counts);
    entry.credit += credit;
  }

  /** Of every rule, if `only` is empty. */
  top(most: number, only: string, now: number, scope?: NameFilter): KeyStats[] {
    this.turn(now);
    const seconds = (PANE_MS + (now % PANE_MS)) / 1000;
    const rates: KeyStats[] = [];
    for (const [id, entry] of new Map([...this.before, ...this.filling])) {
      const { rule, key, allowed, refused, shadowed } = entry;
      if ((only !== '' && rule !== only) || scope?.(rule) === false) continue;
      const earlier = this.filling.has(id) ? this.before.get(id) : undefined;
      if (entry.credit === 0 && !earlier?.credit) continue;
      rates.push({
        rule,
        key,
        allowedPerSecond: allowed.supported(earlier?.allowed) / seconds,
        refusedPerSecond: refused.supported(earlier?.refused) / seconds,
        shadowedPerSecond: shadowed.supported(earlier?.shadowed) / seconds,
      });
    }
    return heaviest(rates, this.weigh, most);
  }

  private turn(now: number): void {
    const pane = Math.floor(now / PANE_MS);
    if (pane === this.pane) return;
    this.before = pane === this.pane + 1 ? this.filling : new Map();
    this.filling = new Map();
    this.pane = pane;
  }
}

function thin(pane: Map<string, Entry>): void {
  const median = Float64Array.from(pane.values(), ({ credit }) => credit).sort()[SURE_KEYS]!;
  for (const [id, entry] of pane) {
    entry.credit -= median;
    if (entry.credit <= 0) pane.delete(id);
  }
}
