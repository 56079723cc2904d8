import { type Counter, markOf } from '../../core/limits/counter.js';
import { EXPIRES_AT, WORTH } from '../../core/limits/memory-table/rows.js';
import type { BoundedTable, TableObserver } from '../../core/limits/memory-table/table.js';
import type { ClockStamp } from './clock-stamp.js';
import { FrameWriter } from './frames.js';
import { BLOCK, CLOCK, DELETION, OVERFLOW, PATCH, ROW, WITHIN_BURST } from './record-kinds.js';

/** A window's entries are saved in blocks of this many numbers, and only the blocks that have changed. */
const BLOCK_LENGTH = 32;
/** Blocks to compare before other work gets a turn. */
const BLOCKS_A_SLICE = 8192;
const PAGE_BITS = 10;
const PAGE_ROWS = 1 << PAGE_BITS;

// A row's flags.
const QUEUED = 1;
/** Some file may hold it, so its end must be saved too. */
const ON_DISK = 2;
/** The file being written holds it. */
const IN_FILE = 4;

/** What the file holds of a window's entries. */
interface SavedEntries {
  readonly entries: number[];
  readonly digests: number[];
  length: number;
  head: number;
  lastTime: number;
  /** The tokens in the live entries. */
  tokens: number;
}

function digestOf(entries: readonly number[], from: number, to: number): number {
  let digest = 0;
  // The remainder keeps the sum small, so that no change is lost to rounding.
  for (let i = from; i < to; i += 2) digest += (i - from + 1) * ((entries[i]! % 65_521) + Math.PI * entries[i + 1]!);
  return digest + (to - from) / 64;
}

function tokensIn(entries: readonly number[], from: number, to: number): number {
  let tokens = 0;
  for (let i = from + 1; i < to; i += 2) tokens += entries[i]!;
  return tokens;
}

/** False after a refund or a late charge, which change an entry in the middle. */
function onlyAppended(saved: SavedEntries, { used, newest, head }: Counter): boolean {
  const { entries, length } = saved;
  const tokens = saved.tokens + tokensIn(entries, length, entries.length) - tokensIn(entries, saved.head, head);
  return entries[length - 2] === saved.lastTime && tokens === used - newest;
}

/**
 * Notes which rows of a table change, and turns them into records. Its generators yield whenever `frame` is to be
 * written, and the table may change meanwhile.
 */
export class Changes implements TableObserver {
  readonly frame: FrameWriter = new FrameWriter();
  private flags = new Uint8Array(1024);
  private queue: number[] = [];
  /** Ids that are gone from the table, and not yet from the file. */
  readonly deletions: string[] = [];
  /** By row, in pages, since one large array or map would stop the node each time it grew. */
  private savedEntries: (SavedEntries | undefined)[][] = [];
  private savedOverflow = new Map<string, number>();
  /** The next row that `copy` looks at. */
  private copied = 0;

  /** What the table holds already is taken to have come from a file. */
  constructor(private readonly table: BoundedTable) {
    this.grow(table.rows.end);
    for (let row = 0; row < table.rows.end; row++) if (table.rows.idOf(row) !== undefined) this.flags[row] = ON_DISK;
    table.observer = this;
  }

  /** The file being written holds every row, or will after `changedRows`. */
  get complete(): boolean {
    return this.copied >= this.table.rows.end;
  }

  changed(row: number): void {
    if (row >= this.flags.length) this.grow(row);
    if (this.flags[row]! & QUEUED) return;
    this.flags[row]! |= QUEUED;
    this.queue.push(row);
  }

  removed(row: number, id: string): void {
    if (this.flags[row]! & ON_DISK) this.deletions.push(id);
    this.flags[row]! &= QUEUED;
    this.forgetEntries(row);
  }

  /** From here on, the records stand without any earlier ones. */
  beginFile(): void {
    for (let row = 0; row < this.table.rows.end; row++) this.flags[row]! &= ~IN_FILE;
    this.savedEntries = [];
    this.savedOverflow.clear();
    this.copied = 0;
  }

  clock(shift: number, stamp: ClockStamp): void {
    this.frame.byte(CLOCK);
    this.frame.number(shift);
    this.frame.text(JSON.stringify(stamp));
  }

  *changedRows(): Generator<void> {
    const { frame, queue } = this;
    this.queue = [];
    const overflows = new Map([...this.table.partitions.overflowing].map(({ rule, overflow }) => [rule, overflow]));
    for (const [rule, overflow] of overflows) {
      if (this.savedOverflow.get(rule) === overflow) continue;
      frame.byte(OVERFLOW);
      frame.text(rule);
      frame.number(overflow);
      if (frame.full) yield;
    }
    this.savedOverflow = overflows;
    yield* this.deleted();
    for (const row of queue) {
      // A key may have been deleted and made again since the last frame, and the file needs the two in that order.
      if (this.deletions.length > 0) yield* this.deleted();
      this.flags[row]! &= ~QUEUED;
      const rest = this.save(row);
      if (rest) yield* rest;
      if (frame.full) yield;
    }
  }

  /** Saves the rows that the file lacks, until it is `complete` or `performance.now()` passes `endAt`. */
  *copy(endAt: number): Generator<void> {
    while (!this.complete) {
      if (this.deletions.length > 0) yield* this.deleted();
      const row = this.copied++;
      const rest = this.flags[row]! & IN_FILE ? undefined : this.save(row);
      if (rest) yield* rest;
      if (!this.frame.full && this.copied % 65_536 > 0) continue;
      yield;
      if (performance.now() > endAt) return;
    }
  }

  private grow(row: number): void {
    const flags = new Uint8Array(2 * Math.max(row, this.flags.length));
    flags.set(this.flags);
    this.flags = flags;
  }

  private forgetEntries(row: number): void {
    const page = this.savedEntries[row >> PAGE_BITS];
    if (page) page[row % PAGE_ROWS] = undefined;
  }

  private *deleted(): Generator<void> {
    while (this.deletions.length > 0) {
      this.frame.byte(DELETION);
      this.frame.text(this.deletions.pop()!);
      if (this.frame.full) yield;
    }
  }

  /** A row with entries may take many frames, so it is left to the generator that this returns. */
  private save(row: number): Generator<void> | undefined {
    const { rows } = this.table;
    const id = rows.idOf(row);
    if (id === undefined) return undefined;
    this.flags[row]! |= ON_DISK | IN_FILE;
    const counter = rows.read(row);
    const [expiresAt, worth] = [rows.get(row, EXPIRES_AT), rows.get(row, WORTH)];
    if (counter.entries) return this.saveWithEntries(row, id, counter, expiresAt, worth);
    this.forgetEntries(row);
    this.writeRow(id, counter, false, 0, expiresAt, worth);
    return undefined;
  }

  private *saveWithEntries(
    row: number,
    id: string,
    counter: Counter,
    expiresAt: number,
    worth: number,
  ): Generator<void> {
    const { frame } = this;
    this.savedEntries[row >> PAGE_BITS] ??= new Array(PAGE_ROWS);
    const page = this.savedEntries[row >> PAGE_BITS]!;
    const slot = row % PAGE_ROWS;
    const { head } = counter;
    const entries = counter.entries!;
    const { length } = entries;
    const known = page[slot]?.entries === entries ? page[slot] : undefined;
    const start = known && onlyAppended(known, counter) ? Math.max(head, known.length) : head;
    const digests = known?.digests ?? [];
    const tokens = counter.used - counter.newest;
    page[slot] = { entries, digests, length, head, lastTime: entries[length - 2]!, tokens };
    for (let block = Math.floor(start / BLOCK_LENGTH); block * BLOCK_LENGTH < length; block++) {
      const from = block * BLOCK_LENGTH;
      const to = Math.min(length, from + BLOCK_LENGTH);
      const digest = digestOf(entries, from, to);
      while (digests.length <= block) digests.push(Number.NaN);
      if (digest !== digests[block]) {
        digests[block] = digest;
        frame.byte(BLOCK);
        frame.count(from);
        frame.count(to - from);
        for (let i = from; i < to; i++) frame.number(entries[i]!);
      }
      if (frame.full || (block + 1) % BLOCKS_A_SLICE === 0) yield;
    }
    this.writeRow(id, counter, known !== undefined, length, expiresAt, worth);
  }

  private writeRow(
    id: string,
    counter: Counter,
    patch: boolean,
    length: number,
    expiresAt: number,
    worth: number,
  ): void {
    const { frame } = this;
    frame.byte(ROW);
    frame.text(id);
    frame.byte(counter.algorithm.number);
    frame.byte((patch ? PATCH : 0) | (counter.withinBurst ? WITHIN_BURST : 0));
    frame.count(counter.head);
    frame.count(length);
    frame.number(counter.used);
    frame.number(counter.at);
    frame.number(markOf(counter));
    frame.number(counter.since);
    frame.number(expiresAt);
    frame.number(worth);
  }
}
