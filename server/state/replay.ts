import { calendarQuota } from '../../core/limits/algorithms/quota.js';
import { algorithmNumbered } from '../../core/limits/algorithms/table.js';
import { storedCounter } from '../../core/limits/counter.js';
import { EXPIRES_AT } from '../../core/limits/memory-table/rows.js';
import type { BoundedTable } from '../../core/limits/memory-table/table.js';
import type { ClockStamp } from './clock-stamp.js';
import type { FrameReader } from './frames.js';
import { BLOCK, CLOCK, DELETION, OVERFLOW, PATCH, ROW, WITHIN_BURST } from './record-kinds.js';

/** Rebuilds a table from the records of a counters file. */
export class Replay {
  /** The last one read. The table's times are on its clock. */
  stamp: ClockStamp | undefined;
  /** They wait for their row, which a crash may have cut off. */
  private blocks: { from: number; numbers: number[] }[] = [];

  constructor(private readonly table: BoundedTable) {}

  apply(frame: FrameReader): void {
    while (!frame.done) {
      const kind = frame.byte();
      if (kind === ROW) this.row(frame);
      else if (kind === BLOCK) this.block(frame);
      else if (kind === DELETION) this.table.delete(frame.text());
      else if (kind === OVERFLOW) this.table.partitions.setOverflow(frame.text(), frame.number());
      else if (kind === CLOCK) this.clock(frame);
      else throw new Error(`it has a record of the unknown kind ${kind}`);
    }
  }

  /** Moves every time in the table to a clock that is `ms` ahead, but for those of the calendar. */
  shift(ms: number): void {
    const { rows } = this.table;
    for (let row = 0; ms !== 0 && row < rows.end; row++) {
      if (rows.idOf(row) === undefined) continue;
      const counter = rows.read(row);
      if (counter.algorithm === calendarQuota) continue;
      const expiresAt = rows.get(row, EXPIRES_AT);
      // A long fixed window keeps its end by the calendar. Moved back into the one before, it would end twice.
      if (counter.algorithm.aligned && ms < 0 && expiresAt + ms > counter.at) continue;
      counter.at += ms;
      counter.since += ms;
      if (counter.algorithm.bucket) counter.fullAt += ms;
      const { entries = [] } = counter;
      for (let i = 0; i < entries.length; i += 2) entries[i]! += ms;
      rows.write(row, counter);
      rows.set(row, EXPIRES_AT, expiresAt + ms);
    }
  }

  private clock(frame: FrameReader): void {
    this.shift(frame.number());
    this.stamp = JSON.parse(frame.text());
    this.blocks = [];
  }

  private block(frame: FrameReader): void {
    const from = frame.count();
    const numbers: number[] = [];
    for (let left = frame.count(); left > 0; left--) numbers.push(frame.number());
    this.blocks.push({ from, numbers });
  }

  private row(frame: FrameReader): void {
    const id = frame.text();
    const number = frame.byte();
    const algorithm = algorithmNumbered(number);
    if (algorithm === undefined) throw new Error(`it has a counter of the unknown algorithm ${number}`);
    const flags = frame.byte();
    const [patch, withinBurst] = [(flags & PATCH) !== 0, (flags & WITHIN_BURST) !== 0];
    const [head, length] = [frame.count(), frame.count()];
    const [used, at, mark, since] = [frame.number(), frame.number(), frame.number(), frame.number()];
    const [expiresAt, worth] = [frame.number(), frame.number()];
    const earlier = patch ? this.table.get(id)?.entries : undefined;
    const entries = length > 0 ? this.withBlocks(earlier ?? [], length) : undefined;
    // A smaller table has evicted what this record would change.
    if (patch && earlier === undefined) return;
    this.table.restore(
      id,
      storedCounter(algorithm, used, at, mark, since, withinBurst, entries, head),
      this.stamp?.node ?? 0,
      expiresAt,
      worth,
    );
  }

  private withBlocks(entries: number[], length: number): number[] {
    while (entries.length < length) entries.push(0);
    entries.length = length;
    for (const { from, numbers } of this.blocks) {
      for (let i = 0; i < numbers.length; i++) entries[from + i] = numbers[i]!;
    }
    this.blocks = [];
    return entries;
  }
}
