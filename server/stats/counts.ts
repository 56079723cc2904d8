// What the live view and the history both make of a report's counts.
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';

export const COLUMNS = ['allowed', 'refused', 'degraded', 'shadowed'] as const;
export type Column = (typeof COLUMNS)[number];
export type Counts = Record<Column, number>;
export type Series = Record<Column, number[]>;

/** A row has a count for each column, and then each column's duplicates, which a total over rules leaves out. */
export const ROW_LENGTH: number = 2 * COLUMNS.length;

export function rowOf(usage: Usage): number[] {
  return [...COLUMNS.map((column) => usage[column]), ...COLUMNS.map((column) => usage.duplicates?.[column] ?? 0)];
}

/**
 * The requests of some of the rules, a count for each column. A duplicate's request may have been counted by a rule
 * that is not among these, so no count is less than that of one rule.
 */
export function requestsOf(rows: readonly (readonly number[])[]): number[] {
  return COLUMNS.map((_, i) => {
    let [once, most] = [0, 0];
    for (const row of rows) {
      const count = row[i] ?? 0;
      once += Math.max(0, count - (row[COLUMNS.length + i] ?? 0));
      most = Math.max(most, count);
    }
    return Math.max(once, most);
  });
}

/** A step of time, and the part of a report's decisions that falls in it. */
export interface Share {
  readonly step: number;
  /** Whole, and such that the parts of all steps add up to `count`. */
  of(count: number): number;
}

/** Spreads a report evenly over the steps in which it happened. Those before `oldestMs` are left out. */
export function sharesOf(
  { ageMs = 0, spanMs = 0 }: Pick<Usage, 'ageMs' | 'spanMs'>,
  now: number,
  stepMs: number,
  oldestMs: number,
): Share[] {
  const [to, span] = [now - ageMs, spanMs];
  const from = to - span;
  if (to < oldestMs) return [];
  if (span === 0) return [{ step: Math.floor(to / stepMs), of: (count) => count }];
  const partBy = (time: number): number => Math.min(1, Math.max(0, (time - from) / span));
  const shares: Share[] = [];
  for (let step = Math.floor(Math.max(from, oldestMs) / stepMs); step * stepMs < to; step++) {
    const [before, after] = [partBy(step * stepMs), partBy((step + 1) * stepMs)];
    shares.push({ step, of: (count) => Math.round(count * after) - Math.round(count * before) });
  }
  return shares;
}

export function sumsOf(series: Series): Counts {
  const sum = (column: Column): number => series[column].reduce((a, b) => a + b, 0);
  return { allowed: sum('allowed'), refused: sum('refused'), degraded: sum('degraded'), shadowed: sum('shadowed') };
}

/** Orders rules: those that refuse, those that decide without the store, those that would refuse, then the busiest. */
export function troubleFirst(a: Counts, b: Counts): number {
  return b.refused - a.refused || b.degraded - a.degraded || b.shadowed - a.shadowed || b.allowed - a.allowed;
}
