import type { Counter } from './counter.js';
import type { CounterTable } from './counters.js';

interface Row {
  counter: Counter;
  expiresAt: number;
  /** How much it would hurt to forget this key. */
  worth: number;
}

/** More than one, so that sweeping outruns insertion. */
const ROWS_SWEPT = 2;
const ROWS_SAMPLED = 16;
/** Further samples that each new key pays for, to be spent where valuable rows lie side by side. */
const SPARE_SAMPLES = 3;
const PINNED = 2;

/**
 * Counters in memory, at most `maxKeys` of them. A hand goes round the rows and drops those that have
 * expired. In a full table it also drops the least used of a sample, so that a flood of new keys evicts
 * its own kind and not a key at its limit.
 */
export class BoundedTable implements CounterTable {
  private readonly rows = new Map<string, Row>();
  private hand: Iterator<[string, Row]> | undefined;
  private spare = 0;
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
    if (row) {
      row.counter = counter;
      row.expiresAt = expiresAt;
      row.worth = Math.max(fill, Math.min(row.worth, fill * PINNED));
      return;
    }
    this.spare = Math.min(this.spare + SPARE_SAMPLES, Math.ceil(this.maxKeys / ROWS_SAMPLED));
    if (this.rows.size >= this.maxKeys) this.makeRoom(now, fill);
    else this.sweep(now, ROWS_SWEPT);
    this.rows.set(id, { counter, expiresAt, worth: fill });
  }

  /** Drops a row, if it can one that is worth no more than the newcomer. */
  private makeRoom(now: number, worth: number): void {
    let cheapest = '';
    let least = Number.POSITIVE_INFINITY;
    for (; ; this.spare--) {
      const id = this.sweep(now, ROWS_SAMPLED);
      if (id === undefined || this.rows.size < this.maxKeys) return;
      const found = this.rows.get(id)!.worth;
      if (found < least) [cheapest, least] = [id, found];
      if (least <= worth || this.spare === 0) break;
    }
    this.rows.delete(cheapest);
    this.evictions++;
  }

  pin(id: string, until: number): void {
    const row = this.rows.get(id);
    if (row === undefined) return;
    row.worth = PINNED;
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
      if (row.expiresAt <= now) this.rows.delete(id);
      else if (row.worth < least) [cheapest, least] = [id, row.worth];
    }
    return cheapest;
  }
}
