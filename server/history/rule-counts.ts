import { COLUMNS, type Counts, ROW_LENGTH, troubleFirst } from '../stats/counts.js';
import { bytesOf, type Summary, withoutLastZeros } from './summary.js';

/** The rules that found no room are added up under this name, so that totals stay right. */
export const OTHER_RULES = '';

export type SavedCounts = [rule: string, ...row: number[]][];

function countsOf(row: readonly number[]): Counts {
  return Object.fromEntries(COLUMNS.map((column, i) => [column, row[i] ?? 0])) as Counts;
}

/** Each rule's decisions. */
export class RuleCounts implements Summary {
  readonly rows = new Map<string, number[]>();

  add(rule: string, row: readonly number[]): void {
    const sums = this.rows.get(rule) ?? new Array<number>(ROW_LENGTH).fill(0);
    for (const [i, count] of row.entries()) sums[i]! += count;
    this.rows.set(rule, sums);
  }

  load(saved: SavedCounts): void {
    for (const [rule, ...row] of saved) this.add(rule, row);
  }

  save(): SavedCounts {
    return [...this.rows].map(([rule, row]) => [rule, ...withoutLastZeros(row)]);
  }

  trim(bytes: number): void {
    if (bytesOf(this.save()) <= bytes) return;
    let left = bytes;
    for (const rule of this.ranked()) {
      const row = this.rows.get(rule)!;
      left -= bytesOf([rule, ...withoutLastZeros(row)]);
      if (left >= 0) continue;
      this.rows.delete(rule);
      this.add(OTHER_RULES, row);
    }
  }

  /** The rules' names, those that refuse first. */
  ranked(): string[] {
    return [...this.rows]
      .filter(([rule]) => rule !== OTHER_RULES)
      .map(([rule, row]) => ({ rule, counts: countsOf(row) }))
      .sort((a, b) => troubleFirst(a.counts, b.counts))
      .map(({ rule }) => rule);
  }
}
