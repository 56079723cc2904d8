import { constants, type FileHandle, open, rename, stat } from 'node:fs/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Logger } from 'pino';
import { invalid } from '../../core/input.js';
import { EXPIRES_AT, WORTH } from '../../core/limits/memory-table/rows.js';
import { BoundedTable } from '../../core/limits/memory-table/table.js';
import { steadyNow } from '../../runtime/clock.js';
import { Changes } from './changes.js';
import { type ClockStamp, isOutdated, shiftSince, stampNow } from './clock-stamp.js';
import { syncFolderOf, unlessMissing } from './files.js';
import { HEADER, readFrames } from './frames.js';
import { Replay } from './replay.js';

/** A file is compacted once it has doubled, and grown by this much more. */
const SLACK_BYTES = 4 * 1024 * 1024;
/** Compaction gives way this often to the rows that have changed. */
const COPY_MS = 150;
const SYNC_MS = 1000;
const ROWS_A_SLICE = 2000;

/** Where reading ended, and so where writing goes on. */
interface Tail {
  /** The good bytes of the next file; 0 if there is none. */
  readonly end: number;
  readonly shift: number;
}

/**
 * Keeps a table in an append-only file. To compact it, all writing moves to `PATH.next`, which is given the unchanged
 * rows in slices and then takes the first one's place. Until then, the two are read one after the other.
 */
export class CountersFile {
  private readonly next: string;
  private changes: Changes | undefined;
  private tail: Tail | undefined;
  private file: FileHandle | undefined;
  private inode = 0;
  private size = 0;
  private compacting = false;
  private compactedSize = 0;
  private stamp: ClockStamp = stampNow();
  /** What a failed write left undone. It is tried again before anything else. */
  private work: Generator<void> | undefined;
  private unwritten: Buffer | undefined;
  private unsynced = false;
  private syncAt = 0;

  constructor(
    private readonly path: string,
    private readonly table: BoundedTable,
    private readonly log: Logger,
  ) {
    this.next = `${path}.next`;
  }

  /** True while `save` has more to do at once. */
  get busy(): boolean {
    return this.compacting;
  }

  /** Fills the table, which is empty. Rejects if a file cannot be read: to go on would be to drop its usage. */
  async load(): Promise<void> {
    this.tail = await this.read(this.table);
    this.changes = new Changes(this.table);
  }

  /** Another process may have written the files, so the next `save` reads them first. */
  async invalidate(): Promise<void> {
    const { file } = this;
    this.file = this.tail = undefined;
    await file?.close().catch(() => {});
  }

  /** Appends what has changed. Call it with the lock held, one call at a time. After a failure, call it again. */
  async save(): Promise<void> {
    const changes = this.changes!;
    if (this.file && !(await this.isInPlace())) await this.invalidate();
    if (this.file === undefined) await this.resume();
    await this.drain();
    if (!this.compacting && this.size > 2 * this.compactedSize + SLACK_BYTES) await this.begin({ end: 0, shift: 0 });
    if (isOutdated(this.stamp)) this.writeClock(0);
    await this.drain(changes.changedRows());
    if (this.compacting) await this.compact();
    if (!this.unsynced || performance.now() < this.syncAt) return;
    [this.unsynced, this.syncAt] = [false, Number.POSITIVE_INFINITY];
    // Not awaited: a slow disk must not hold back the writes, which are all that `kill -9` needs.
    this.file!.datasync()
      .catch((error) => this.log.warn({ file: this.path, cause: error.message }, 'cannot sync the state file'))
      .finally(() => {
        this.syncAt = performance.now() + SYNC_MS;
      });
  }

  /** Call after the last `save`, if that succeeded. */
  async finish(): Promise<void> {
    this.writeClock(0);
    await this.drain();
    await this.file!.datasync();
  }

  private async read(table: BoundedTable): Promise<Tail> {
    const replay = new Replay(table);
    const files: (FileHandle | undefined)[] = [];
    let [path, end] = [this.next, 0];
    try {
      // The next file is opened first, since another process may rename it in between.
      for (path of [this.next, this.path]) files.unshift(await unlessMissing(open(path)));
      for (const [i, file] of files.entries()) {
        path = i === 0 ? this.path : this.next;
        const found = file ? await readFrames(file, (frame) => replay.apply(frame)) : { end: 0, size: 0 };
        ({ end } = found);
        if (end < found.size) this.log.warn({ file: path, bytes: found.size - end }, 'ignoring a torn or damaged end');
      }
    } catch (error) {
      throw invalid(`cannot read the state file ${path}: ${(error as Error).message}`);
    } finally {
      for (const file of files) await file?.close();
    }
    const shift = replay.stamp ? shiftSince(replay.stamp) : 0;
    replay.shift(shift);
    return { end, shift };
  }

  private async isInPlace(): Promise<boolean> {
    const found = await unlessMissing(stat(this.compacting ? this.next : this.path));
    return found?.ino === this.inode && found.size >= this.size;
  }

  private async resume(): Promise<void> {
    // Rows that were taken from the queue must be noted as saved, or their later changes would never join it.
    for (; this.work && !this.work.next().done; ) this.changes!.frame.take();
    this.changes!.frame.take();
    this.work = this.unwritten = undefined;
    this.tail ??= await this.merge();
    await this.begin(this.tail);
  }

  /** Takes in what another process has saved. Where both have a key, the higher usage stands. */
  private async merge(): Promise<Tail> {
    const { table } = this;
    const saved = new BoundedTable(table.maxKeys);
    const tail = await this.read(saved);
    for (const id of this.changes!.deletions) saved.delete(id);
    const { rows } = saved;
    for (let row = 0; row < rows.end; row++) {
      if (row % ROWS_A_SLICE === 0) await nextTurn();
      const id = rows.idOf(row);
      if (id === undefined) continue;
      const [theirs, ours, expiresAt] = [rows.read(row), table.get(id), rows.get(row, EXPIRES_AT)];
      if (ours && (ours.used >= theirs.used || expiresAt <= steadyNow())) continue;
      table.restore(id, theirs, steadyNow(), expiresAt, rows.get(row, WORTH));
    }
    return tail;
  }

  private async begin({ end, shift }: Tail): Promise<void> {
    const file = await open(this.next, constants.O_WRONLY | constants.O_CREAT, 0o600);
    try {
      await file.truncate(end);
      this.inode = (await file.stat()).ino;
    } catch (error) {
      await file.close();
      throw error;
    }
    this.file?.close().catch(() => {});
    [this.file, this.size, this.compacting] = [file, end, true];
    if (end === 0) this.unwritten = HEADER;
    this.changes!.beginFile();
    this.writeClock(shift);
    await this.drain();
  }

  private async compact(): Promise<void> {
    const changes = this.changes!;
    await this.drain(changes.copy(performance.now() + COPY_MS));
    if (!changes.complete) return;
    await this.file!.datasync();
    await rename(this.next, this.path);
    [this.compacting, this.compactedSize] = [false, this.size];
    await syncFolderOf(this.path);
  }

  private writeClock(shift: number): void {
    this.stamp = stampNow();
    this.changes!.clock(shift, this.stamp);
  }

  /** Writes all that `work` makes, a frame in each turn of the event loop. */
  private async drain(work: Generator<void> | undefined = this.work): Promise<void> {
    const { frame } = this.changes!;
    this.work = work;
    await this.flush();
    while (this.work || !frame.empty) {
      if (this.work?.next().done) this.work = undefined;
      if (!frame.empty) this.unwritten = frame.take();
      await (this.unwritten ? this.flush() : this.work && nextTurn());
    }
  }

  private async flush(): Promise<void> {
    while (this.unwritten) {
      const { length } = this.unwritten;
      const { bytesWritten } = await this.file!.write(this.unwritten, 0, length, this.size);
      this.size += bytesWritten;
      this.unwritten = bytesWritten < length ? this.unwritten.subarray(bytesWritten) : undefined;
      this.unsynced = true;
    }
  }
}
