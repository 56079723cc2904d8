import { matchesAny } from '../../core/text/pattern.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { RuleStats } from '../../proto/gen/weir/v1/stats.js';
import { COLUMNS, type Counts, ROW_LENGTH, requestsOf, rowOf, sharesOf, troubleFirst } from './counts.js';

/** Whether a rule or a breaker was asked for. */
export type NameFilter = (name: string) => boolean;

export function scopeOf(patterns: readonly string[]): NameFilter | undefined {
  return patterns.length > 0 ? (name): boolean => matchesAny(patterns, name) : undefined;
}

export const LIVE_SECONDS = 120;
/** The whole seconds, and the one under way. */
const SLOTS: number = LIVE_SECONDS + 1;

/** For each second that had traffic: how many seconds ago it began, and then its row without the zeros at its end. */
type SavedRing = number[][];

export interface SavedTraffic {
  readonly total: SavedRing;
  readonly rules: readonly (readonly [rule: string, ring: SavedRing])[];
}

/** One rule's decisions in each recent second, in 4 kB. */
class Ring {
  private readonly rows = new Float32Array(ROW_LENGTH * SLOTS);

  constructor(public newest: number) {}

  add(row: readonly number[], second: number): void {
    const { rows } = this;
    for (let stale = Math.max(this.newest, second - SLOTS) + 1; stale <= second; stale++) {
      rows.fill(0, this.at(stale), this.at(stale) + ROW_LENGTH);
    }
    this.newest = Math.max(this.newest, second);
    if (this.holds(second)) for (const [i, count] of row.entries()) rows[this.at(second) + i]! += count;
  }

  /** Empty for a second that it does not hold. */
  rowAt(second: number): number[] {
    const row: number[] = [];
    for (let place = 0; place < ROW_LENGTH && this.holds(second); place++) row.push(this.get(second, place));
    return row;
  }

  /** From `from` up to `to`, which is left out. */
  sums(from: number, to: number): Counts {
    const sums = { allowed: 0, refused: 0, degraded: 0, shadowed: 0 };
    for (let second = from; second < to; second++) {
      for (let i = 0; i < COLUMNS.length; i++) sums[COLUMNS[i]!] += this.get(second, i);
    }
    return sums;
  }

  /** With `once`, less the requests that another rule has counted. */
  stats(rule: string, from: number, to: number, once: boolean = false): RuleStats {
    const column = (place: number): number[] =>
      Array.from({ length: to - from }, (_, i) =>
        Math.max(0, this.get(from + i, place) - (once ? this.get(from + i, COLUMNS.length + place) : 0)),
      );
    return { rule, allowed: column(0), refused: column(1), degraded: column(2), shadowed: column(3) };
  }

  save(now: number): SavedRing {
    const saved: SavedRing = [];
    for (let ago = LIVE_SECONDS; ago >= 0; ago--) {
      let length = ROW_LENGTH;
      while (length > 0 && this.get(now - ago, length - 1) === 0) length--;
      const at = this.at(now - ago);
      if (length > 0) saved.push([ago, ...this.rows.subarray(at, at + length)]);
    }
    return saved;
  }

  private holds(second: number): boolean {
    return second <= this.newest && second > this.newest - SLOTS;
  }

  private get(second: number, place: number): number {
    return this.holds(second) ? this.rows[this.at(second) + place]! : 0;
  }

  private at(second: number): number {
    return (((second % SLOTS) + SLOTS) % SLOTS) * ROW_LENGTH;
  }
}

/** Decisions a second by rule, over the last two minutes. Only the rules with recent traffic take memory. */
export class Traffic {
  /** Grows with each report. */
  revision = 0;
  private readonly rings = new Map<string, Ring>();
  private readonly total = new Ring(0);
  private sweptAt = 0;

  add(usage: Usage, now: number): void {
    const second = Math.floor(now / 1000);
    if (second - this.sweptAt > SLOTS) {
      this.sweptAt = second;
      for (const [rule, ring] of this.rings) if (second - ring.newest > SLOTS) this.rings.delete(rule);
    }
    this.revision++;
    const whole = rowOf(usage);
    for (const { step, of } of sharesOf(usage, now, 1000, (second - LIVE_SECONDS) * 1000)) {
      const row = whole.map(of);
      this.ringOf(usage.rule).add(row, step);
      this.total.add(row, step);
    }
  }

  /** The last whole `seconds` of the first `most` rules, or of the `only` one. The total is of those in `scope`. */
  read(
    seconds: number,
    most: number,
    only: string,
    now: number,
    scope?: NameFilter,
  ): { untilMs: number; total: RuleStats; rules: RuleStats[] } {
    const to = Math.floor(now / 1000);
    const from = to - seconds;
    const rings = [...this.rings].filter(([rule]) => scope?.(rule) ?? true);
    const sum = scope ? new Ring(0) : this.total;
    for (let second = from; scope && second < to; second++) {
      sum.add(requestsOf(rings.map(([, ring]) => ring.rowAt(second))), second);
    }
    const total = sum.stats('', from, to, true);
    const wanted = rings.filter(([rule]) => only === '' || rule === only);
    const rules = ranked(wanted, from, to, most).map(([rule, ring]) => ring.stats(rule, from, to));
    return { untilMs: to * 1000, total, rules };
  }

  /** The first `most` rules, with the second under way. */
  save(most: number, now: number): SavedTraffic {
    const second = Math.floor(now / 1000);
    const first = ranked([...this.rings], second - LIVE_SECONDS, second + 1, most);
    return { total: this.total.save(second), rules: first.map(([rule, ring]) => [rule, ring.save(second)]) };
  }

  /** Adds what another node saved at `savedAt`. */
  load({ total, rules }: SavedTraffic, savedAt: number): void {
    const fill = (ring: Ring, saved: SavedRing): void => {
      for (const [ago, ...row] of saved) ring.add(row, Math.floor(savedAt / 1000) - ago!);
    };
    fill(this.total, total);
    for (const [rule, saved] of rules) fill(this.ringOf(rule), saved);
  }

  private ringOf(rule: string): Ring {
    if (!this.rings.has(rule)) this.rings.set(rule, new Ring(0));
    return this.rings.get(rule)!;
  }
}

function ranked(rings: readonly [string, Ring][], from: number, to: number, most: number): [string, Ring][] {
  return rings
    .map((entry) => ({ entry, sums: entry[1].sums(from, to) }))
    .filter(({ sums }) => sums.allowed + sums.refused > 0)
    .sort((a, b) => troubleFirst(a.sums, b.sums))
    .slice(0, most)
    .map(({ entry }) => entry);
}
