import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { unlessMissing } from '../state/files.js';
import { type HistoryStore, headerOf } from './store.js';

const PARTIAL = 'partial';

export interface HistoryFolder {
  readonly path: string;
  /** Rejects unless this process is the one that may write. */
  hold(): Promise<void>;
}

/** The history of a node with no Redis: a file for each record, or with no folder, memory. */
export class LocalHistory implements HistoryStore {
  readonly up = true;
  private readonly expiries = new Map<string, number>();
  /** What is not on disk. */
  private readonly unsaved = new Map<string, Buffer>();
  private saving: Promise<void> = Promise.resolve();
  private failing = false;

  constructor(
    private readonly folder: HistoryFolder | undefined,
    private readonly now: () => number,
    private readonly log: Logger,
  ) {}

  /** Finds an earlier run's records. `expiryOf` is undefined for any other file. */
  async start(expiryOf: (name: string) => number | undefined): Promise<void> {
    const names = this.folder && (await unlessMissing(readdir(this.folder.path)).catch((error) => this.warn(error)));
    for (const name of names ?? []) {
      const expiry = expiryOf(name);
      if (expiry !== undefined) this.expiries.set(name, expiry);
    }
  }

  read(names: readonly string[]): Promise<(Buffer | undefined)[]> {
    const read = (name: string): Promise<Buffer | undefined> | Buffer | undefined =>
      this.unsaved.get(name) ??
      (this.folder && this.expiries.has(name) ? unlessMissing(readFile(join(this.folder.path, name))) : undefined);
    return Promise.all(names.map(read));
  }

  /** The record can be read at once, and reaches the disk with the next `save`. */
  async write(name: string, value: Buffer, lifeMs: number, ifHeader?: Buffer): Promise<boolean> {
    if (ifHeader && !ifHeader.equals(headerOf((await this.read([name]))[0]))) return false;
    // A small Buffer shares a large block with others, and would keep all of it.
    this.unsaved.set(name, Buffer.from(new Uint8Array(value).buffer));
    this.expiries.set(name, this.now() + lifeMs);
    return true;
  }

  /** Deletes what has expired, and writes what is new. What fails is tried again at the next call. */
  save(): Promise<void> {
    this.saving = this.saving.then(() => this.sweep().then(() => this.writeFiles())).catch((error) => this.warn(error));
    return this.saving;
  }

  private async sweep(): Promise<void> {
    const now = this.now();
    const expired = [...this.expiries.keys()].filter((name) => this.expiries.get(name)! <= now);
    for (const name of expired) this.unsaved.delete(name);
    if (expired.length > 0) await this.folder?.hold();
    for (const name of expired) {
      if (this.folder) await rm(join(this.folder.path, name), { force: true });
      if (!this.unsaved.has(name)) this.expiries.delete(name);
    }
  }

  private async writeFiles(): Promise<void> {
    if (this.folder === undefined || this.unsaved.size === 0) return;
    const { path } = this.folder;
    await this.folder.hold();
    await mkdir(path, { mode: 0o700 }).catch((error) => (error.code === 'EEXIST' ? undefined : Promise.reject(error)));
    for (const [name, value] of [...this.unsaved]) {
      await writeFile(join(path, PARTIAL), value, { mode: 0o600, flush: true });
      await rename(join(path, PARTIAL), join(path, name));
      if (this.unsaved.get(name) === value) this.unsaved.delete(name);
    }
    this.failing = false;
  }

  private warn(error: Error): undefined {
    const detail = { folder: this.folder?.path, cause: error.message };
    if (!this.failing) this.log.warn(detail, 'cannot use the history folder; keeping history in memory');
    this.failing = true;
  }
}
