import type { Counter } from './counter.js';
import type { CounterTable } from './counters.js';
import { BYTES, EXPIRES_AT, Rows, WORTH } from './rows.js';

/** The memory that a table may use for each of its `maxKeys`. */
export const KEY_BYTES = 512;
/** A row, its place in the map and the head of its name, in V8. */
const ROW_BYTES = 208;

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
 * Counters in memory, at most `maxKeys` of them, and fewer if they are large. A hand goes round the keys and drops
 * those that have expired. In a full table it also drops the least used of a sample, so that a flood of new keys
 * evicts its own kind and not a key at its limit.
 */
export class BoundedTable implements CounterTable {
  private readonly places = new Map<string, number>();
  private readonly rows = new Rows();
  private hand: Iterator<[string, number]> | undefined;
  private spare = 0;
  private bytes = 0;
  /** Keys that were dropped while they still had usage. */
  evictions = 0;

  constructor(
    private readonly maxKeys: number,
    private readonly graceMs: number = 0,
  ) {}

  get size(): number {
    return this.places.size;
  }

  get(id: string): Counter | undefined {
    const row = this.places.get(id);
    return row === undefined ? undefined : this.rows.read(row);
  }

  set(id: string, counter: Counter, now: number, keepMs: number, fill: number): void {
    const { rows } = this;
    const bytes = bytesOf(id, counter);
    const row = this.places.get(id) ?? this.add(id, bytes, now, fill);
    rows.write(row, counter);
    rows.set(row, EXPIRES_AT, now + keepMs + this.graceMs);
    rows.set(row, WORTH, Math.max(fill, Math.min(rows.get(row, WORTH), fill * PINNED)));
    this.bytes += bytes - rows.get(row, BYTES);
    rows.set(row, BYTES, bytes);
    while (this.lacks(0, 0) && this.size > 1) this.makeRoom(now, fill);
  }

  pin(id: string, now: number, until: number): void {
    const { rows } = this;
    const row = this.places.get(id);
    if (row === undefined) return;
    rows.set(row, WORTH, PINNED + now * RECENCY);
    rows.set(row, EXPIRES_AT, Math.max(rows.get(row, EXPIRES_AT), until + this.graceMs));
  }

  delete(id: string): void {
    const row = this.places.get(id);
    if (row === undefined) return;
    this.places.delete(id);
    this.bytes -= this.rows.get(row, BYTES);
    this.rows.remove(row);
  }

  /** Drops the expired among the next `count` keys, and names the least valuable of the others. */
  sweep(now: number, count: number): string | undefined {
    const { rows } = this;
    let cheapest: string | undefined;
    let least = Number.POSITIVE_INFINITY;
    for (let left = Math.min(count, this.size); left > 0; ) {
      this.hand ??= this.places.entries();
      const next = this.hand.next();
      if (next.done) {
        this.hand = undefined;
        continue;
      }
      left--;
      const [id, row] = next.value;
      if (rows.get(row, EXPIRES_AT) <= now) this.delete(id);
      else if (rows.get(row, WORTH) < least) [cheapest, least] = [id, rows.get(row, WORTH)];
    }
    return cheapest;
  }

  private add(id: string, bytes: number, now: number, fill: number): number {
    this.spare = Math.min(this.spare + SPARE_SAMPLES, Math.ceil(this.maxKeys / ROWS_SAMPLED));
    if (!this.lacks(1, bytes)) this.sweep(now, ROWS_SWEPT);
    while (this.lacks(1, bytes) && this.size > 0) this.makeRoom(now, fill);
    const row = this.rows.add();
    this.places.set(id, row);
    this.rows.set(row, WORTH, 0);
    this.rows.set(row, BYTES, 0);
    return row;
  }

  private lacks(keys: number, bytes: number): boolean {
    return this.size + keys > this.maxKeys || this.bytes + bytes > this.maxKeys * KEY_BYTES;
  }

  /** Drops a key, if it can one that is worth no more than the newcomer. */
  private makeRoom(now: number, worth: number): void {
    const { size } = this;
    let cheapest = '';
    let least = Number.POSITIVE_INFINITY;
    for (; ; this.spare--) {
      const id = this.sweep(now, ROWS_SAMPLED);
      if (id === undefined || this.size < size) return;
      const found = this.rows.get(this.places.get(id)!, WORTH);
      if (found < least) [cheapest, least] = [id, found];
      if (least <= worth || this.spare === 0) break;
    }
    this.delete(cheapest);
    this.evictions++;
  }
}
