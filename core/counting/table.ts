import type { Counter } from './counter.js';
import type { CounterTable } from './counters.js';

interface Row {
  counter: Counter;
  expiresAt: number;
  /** How much it would hurt to forget this key. */
  worth: number;
  bytes: number;
}

/** The memory that a table may use for each of its `maxKeys`. */
export const KEY_BYTES = 512;
/** A row with its counter and its place in the map, in V8. */
const ROW_BYTES = 352;

/** At worst: two bytes a character, and an array that has just grown by half. */
function bytesOf(id: string, { entries }: Counter): number {
  return ROW_BYTES + 2 * id.length + (entries ? 160 + 12 * entries.length : 0);
}

/** More than one, so that sweeping outruns insertion. */
const ROWS_SWEPT = 2;
const ROWS_SAMPLED = 16;
/** Further samples that each new key pays for, to be spent where valuable rows lie side by side. */
const SPARE_SAMPLES = 3;
const PINNED = 2;
/** Turns a time into a small addition to a row's worth, so that the key refused last is the last to go. */
const RECENCY = 1e-13;

/**
 * Counters in memory, at most `maxKeys` of them, and fewer if they are large. A hand goes round the rows and drops
 * those that have expired.
 * In a full table it also drops the least used of a sample, so that a flood of new keys evicts
 * its own kind and not a key at its limit.
 */
export class BoundedTable implements CounterTable {
  private readonly rows = new Map<string, Row>();
  private hand: Iterator<[string, Row]> | undefined;
  private spare = 0;
  private bytes = 0;
  /** Keys that were dropped while they still had usage. */
  evictions = 0;

  constructor(
    private readonly maxKeys: number,
    private readonly graceMs: number = 0,
  ) {}

  get size(): number {
    return this.rows.size;
  }

  get(id: string): Counter | undefined {
    return this.rows.get(id)?.counter;
  }

  set(id: string, counter: Counter, now: number, keepMs: number, fill: number): void {
    const expiresAt = now + keepMs + this.graceMs;
    const row = this.rows.get(id);
    const bytes = bytesOf(id, counter);
    if (row) {
      row.counter = counter;
      row.expiresAt = expiresAt;
      row.worth = Math.max(fill, Math.min(row.worth, fill * PINNED));
      this.bytes += bytes - row.bytes;
      row.bytes = bytes;
      while (this.lacks(0, 0) && this.rows.size > 1) this.makeRoom(now, fill);
      return;
    }
    this.spare = Math.min(this.spare + SPARE_SAMPLES, Math.ceil(this.maxKeys / ROWS_SAMPLED));
    if (!this.lacks(1, bytes)) this.sweep(now, ROWS_SWEPT);
    while (this.lacks(1, bytes) && this.rows.size > 0) this.makeRoom(now, fill);
    this.rows.set(id, { counter, expiresAt, worth: fill, bytes });
    this.bytes += bytes;
  }

  delete(id: string): void {
    const row = this.rows.get(id);
    if (row) this.drop(id, row);
  }

  private lacks(rows: number, bytes: number): boolean {
    return this.rows.size + rows > this.maxKeys || this.bytes + bytes > this.maxKeys * KEY_BYTES;
  }

  private drop(id: string, row: Row): void {
    this.rows.delete(id);
    this.bytes -= row.bytes;
  }

  /** Drops a row, if it can one that is worth no more than the newcomer. */
  private makeRoom(now: number, worth: number): void {
    const { size } = this.rows;
    let cheapest = '';
    let least = Number.POSITIVE_INFINITY;
    for (; ; this.spare--) {
      const id = this.sweep(now, ROWS_SAMPLED);
      if (id === undefined || this.rows.size < size) return;
      const found = this.rows.get(id)!.worth;
      if (found < least) [cheapest, least] = [id, found];
      if (least <= worth || this.spare === 0) break;
    }
    this.drop(cheapest, this.rows.get(cheapest)!);
    this.evictions++;
  }

  pin(id: string, now: number, until: number): void {
    const row = this.rows.get(id);
    if (row === undefined) return;
    row.worth = PINNED + now * RECENCY;
    row.expiresAt = Math.max(row.expiresAt, until + this.graceMs);
  }

  /** Drops the expired among the next `count` rows, and names the least valuable of the others. */
  sweep(now: number, count: number): string | undefined {
    let cheapest: string | undefined;
    let least = Number.POSITIVE_INFINITY;
    for (let left = Math.min(count, this.rows.size); left > 0; ) {
      this.hand ??= this.rows.entries();
      const next = this.hand.next();
      if (next.done) {
        this.hand = undefined;
        continue;
      }
      left--;
      const [id, row] = next.value;
      if (row.expiresAt <= now) this.drop(id, row);
      else if (row.worth < least) [cheapest, least] = [id, row.worth];
    }
    return cheapest;
  }
}
