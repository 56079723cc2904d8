import type { Counter } from '../counter.js';
import type { CounterTable } from '../draft.js';
import { Partitions, type TablePartition } from './partitions.js';
import { BYTES, EXPIRES_AT, REVISION, Rows, WORTH } from './rows.js';

/** The memory that a table may use for each of its `maxKeys`. */
export const KEY_BYTES = 512;
/** What V8 needs for a row, its map entry and its id's string header. */
const ROW_BYTES = 208;

/** At worst: two bytes a character, and an array that has just grown by half. */
function bytesOf(id: string, { entries }: Counter): number {
  return ROW_BYTES + 2 * id.length + (entries ? 160 + 12 * entries.length : 0);
}

/** More than one, so that sweeping outruns insertion. */
const ROWS_SWEPT = 2;
const ROWS_SAMPLED = 16;
/** Each new key saves up this many extra samples, for an eviction whose first sample has only valuable rows. */
const SPARE_SAMPLES = 3;
/** The worth of a key that was refused: above that of a key that has used all of its capacity. */
const PINNED = 2;
/** Turns a time into a small addition to a row's worth, so that the key refused last is the last to go. */
const RECENCY = 1e-13;
const UNKNOWN_REVISION = -1;

/** Hears of each change of usage, so that it can be saved. */
export interface TableObserver {
  changed(row: number): void;
  removed(row: number, id: string): void;
}

/**
 * Counters in memory, at most `maxKeys` of them, and fewer if they are large. A cursor goes round the keys and drops
 * those that have expired. A full table also evicts the least used of a sample from the rule that is flooding it,
 * so that a flood evicts neither a key at its limit nor another rule's.
 */
export class BoundedTable implements CounterTable {
  readonly rows: Rows = new Rows();
  readonly partitions: Partitions;
  observer: TableObserver | undefined;
  /** Until then, expired keys are dropped only to make room. */
  keepAllUntil: number = Number.NEGATIVE_INFINITY;
  /** Keys that were dropped while they still had usage. */
  evictions = 0;
  private readonly places = new Map<string, number>();
  private cursor: Iterator<number> | undefined;
  private spare = 0;
  private bytes = 0;
  private revision = 0;
  private expiryOf: ((id: string, now: number) => number) | undefined;

  constructor(
    readonly maxKeys: number,
    private readonly graceMs: number = 0,
  ) {
    this.partitions = new Partitions(this.rows, maxKeys, maxKeys * KEY_BYTES);
  }

  get size(): number {
    return this.places.size;
  }

  get(id: string): Counter | undefined {
    const row = this.places.get(id);
    return row === undefined ? undefined : this.rows.read(row);
  }

  set(id: string, counter: Counter, now: number, keepMs: number, fill: number): void {
    const { rows } = this;
    const row = this.places.get(id) ?? this.sweepAndAdd(id, now);
    const worth = Math.max(fill, Math.min(rows.get(row, WORTH), fill * PINNED));
    rows.write(row, counter);
    rows.setStanding(row, now + keepMs + this.graceMs, worth, this.revision);
    this.observer?.changed(row);
    const bytes = bytesOf(id, counter);
    if (bytes !== rows.get(row, BYTES)) this.fit(row, bytes, now, fill);
  }

  /** Puts back a row that was saved, perhaps under other rules or from a larger table. */
  restore(id: string, counter: Counter, now: number, expiresAt: number, worth: number): void {
    const row = this.places.get(id) ?? this.add(id);
    this.rows.write(row, counter);
    this.rows.setStanding(row, expiresAt, worth, UNKNOWN_REVISION);
    this.observer?.changed(row);
    this.resize(row, bytesOf(id, counter));
    while (this.overfull) this.makeRoom(this.partitions.victimAmongAll(this.partitions.of(row)), row, now, worth);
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
    if (row !== undefined) this.remove(row, false);
  }

  /** The rules have changed. Before a row from earlier is dropped, `expiryOf` is asked until when it is now needed. */
  reviseExpiry(expiryOf: (id: string, now: number) => number): void {
    this.expiryOf = expiryOf;
    this.revision++;
  }

  /** Drops the expired among the next `count` keys. */
  sweep(now: number, count: number): void {
    if (now >= this.keepAllUntil) this.dropExpired(now, count, undefined);
  }

  private get overfull(): boolean {
    const { size } = this.places;
    return size > this.maxKeys || (this.bytes > this.maxKeys * KEY_BYTES && size > 1);
  }

  private add(id: string): number {
    this.spare = Math.min(this.spare + SPARE_SAMPLES, Math.ceil(this.maxKeys / ROWS_SAMPLED));
    const row = this.rows.add(id);
    this.places.set(id, row);
    this.partitions.add(row, id);
    this.rows.set(row, WORTH, 0);
    this.rows.set(row, BYTES, 0);
    return row;
  }

  private sweepAndAdd(id: string, now: number): number {
    this.sweep(now, ROWS_SWEPT);
    return this.add(id);
  }

  private resize(row: number, bytes: number): void {
    const growth = bytes - this.rows.get(row, BYTES);
    this.rows.set(row, BYTES, bytes);
    this.bytes += growth;
    this.partitions.of(row).bytes += growth;
  }

  /** Finds room for a row that is new or has changed its size. */
  private fit(row: number, bytes: number, now: number, worth: number): void {
    this.resize(row, bytes);
    while (this.overfull) {
      const needy = this.partitions.of(row);
      const victim = this.partitions.victimFor(needy);
      if (this.makeRoom(victim, row, now, worth)) this.partitions.noteEviction(needy, victim);
    }
  }

  private remove(row: number, evicted: boolean): void {
    const id = this.rows.idOf(row)!;
    this.observer?.removed(row, id);
    this.places.delete(id);
    this.bytes -= this.rows.get(row, BYTES);
    this.partitions.remove(row, evicted);
    this.rows.remove(row);
  }

  private dropExpired(now: number, count: number, spared: number | undefined): void {
    for (let left = Math.min(count, this.size); left > 0; ) {
      this.cursor ??= this.places.values();
      const next = this.cursor.next();
      if (next.done) {
        this.cursor = undefined;
        continue;
      }
      left--;
      if (next.value !== spared && this.hasExpired(next.value, now)) this.remove(next.value, false);
    }
  }

  private hasExpired(row: number, now: number): boolean {
    const { rows } = this;
    if (rows.get(row, EXPIRES_AT) > now) return false;
    if (this.expiryOf === undefined || rows.get(row, REVISION) === this.revision) return true;
    const expiresAt = this.expiryOf(rows.idOf(row)!, now);
    if (expiresAt <= now) return true;
    rows.set(row, EXPIRES_AT, expiresAt + this.graceMs);
    rows.set(row, REVISION, this.revision);
    return false;
  }

  /**
   * Drops a row other than `needy`: an expired one, or else the cheapest in a sample of `victim`'s. It samples on while
   * that is worth more than `worth` and there are spare samples. Says whether usage was lost.
   */
  private makeRoom(victim: TablePartition, needy: number, now: number, worth: number): boolean {
    const { rows, size } = this;
    if (this.partitions.count > 1) this.dropExpired(now, ROWS_SAMPLED, needy);
    if (this.size < size) return false;
    let cheapest = needy;
    let least = Number.POSITIVE_INFINITY;
    for (; ; this.spare--) {
      for (let left = Math.min(ROWS_SAMPLED, victim.rows.length); left > 0; left--) {
        if (victim.cursor >= victim.rows.length) victim.cursor = 0;
        const row = victim.rows[victim.cursor++]!;
        if (row === needy) continue;
        if (this.hasExpired(row, now)) {
          this.remove(row, false);
          return false;
        }
        if (rows.get(row, WORTH) < least) [cheapest, least] = [row, rows.get(row, WORTH)];
      }
      if (least <= worth || this.spare === 0) break;
    }
    this.remove(cheapest, true);
    this.evictions++;
    return true;
  }
}
