import { algorithmNumbered } from '../algorithms/table.js';
import { type Counter, markOf, storedCounter } from '../counter.js';

const USED = 0;
const AT = 1;
const MARK = 2;
const SINCE = 3;
/** Four bits for the algorithm's number, one for `withinBurst`, and `head` in the bits above. */
const SHAPE = 4;
export const EXPIRES_AT = 5;
/** A full table evicts rows of low worth: the part of the capacity in use, or more for a key that was refused. */
export const WORTH = 6;
export const BYTES = 7;
/** The revision of the rules under which `EXPIRES_AT` was worked out. */
export const REVISION = 8;
/** The row's position among those of its rule. */
export const POSITION = 9;
const WIDTH = 10;
const PAGE_BITS = 10;
const PAGE_ROWS = 1 << PAGE_BITS;

type Column = typeof EXPIRES_AT | typeof WORTH | typeof BYTES | typeof REVISION | typeof POSITION;

const start = (row: number): number => (row % PAGE_ROWS) * WIDTH;

/** Counters as numbered rows of doubles. As objects they would take three times the memory, and slow the collector. */
export class Rows {
  private pages: Float64Array[] = [];
  private entries: (number[] | undefined)[] = [];
  private ids: (string | undefined)[] = [];
  private free: number[] = [];

  /** Every row in use has a lower number. */
  get end(): number {
    return this.ids.length;
  }

  /** Undefined for a row that is not in use. */
  idOf(row: number): string | undefined {
    return this.ids[row];
  }

  add(id: string): number {
    const row = this.free.pop() ?? this.entries.push(undefined) - 1;
    if (row >> PAGE_BITS === this.pages.length) this.pages.push(new Float64Array(PAGE_ROWS * WIDTH));
    this.ids[row] = id;
    return row;
  }

  remove(row: number): void {
    this.entries[row] = undefined;
    this.ids[row] = undefined;
    if (this.free.push(row) < this.entries.length || this.pages.length === 1) return;
    [this.pages, this.entries, this.ids, this.free] = [[], [], [], []];
  }

  get(row: number, column: Column): number {
    return this.pages[row >> PAGE_BITS]![start(row) + column]!;
  }

  set(row: number, column: Column, value: number): void {
    this.pages[row >> PAGE_BITS]![start(row) + column] = value;
  }

  /** Three columns in one look-up, since every charge sets them. */
  setStanding(row: number, expiresAt: number, worth: number, revision: number): void {
    const page = this.pages[row >> PAGE_BITS]!;
    const from = start(row);
    page[from + EXPIRES_AT] = expiresAt;
    page[from + WORTH] = worth;
    page[from + REVISION] = revision;
  }

  read(row: number): Counter {
    const page = this.pages[row >> PAGE_BITS]!;
    const from = start(row);
    const shape = page[from + SHAPE]!;
    return storedCounter(
      algorithmNumbered(shape & 15)!,
      page[from + USED]!,
      page[from + AT]!,
      page[from + MARK]!,
      page[from + SINCE]!,
      (shape & 16) !== 0,
      this.entries[row],
      shape >>> 5,
    );
  }

  write(row: number, counter: Counter): void {
    const page = this.pages[row >> PAGE_BITS]!;
    const from = start(row);
    page[from + USED] = counter.used;
    page[from + AT] = counter.at;
    page[from + MARK] = markOf(counter);
    page[from + SINCE] = counter.since;
    page[from + SHAPE] = counter.algorithm.number + (counter.withinBurst ? 16 : 0) + 32 * counter.head;
    this.entries[row] = counter.entries;
  }
}
