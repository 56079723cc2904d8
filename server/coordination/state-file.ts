import { open, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Logger } from 'pino';
import { WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { Write } from './coordination.js';
import { InProcessCoordination } from './in-process.js';
import { decodeRecord, encodeRecord, RULES } from './records.js';

const KEPT = /^(rules$|history\/|breakers\/|bans\/)/;
/** How long a change that is not `durable` may wait for others. */
const SAVE_MS = 1000;

/** Differs after each write, and not after a change of owner or mode. */
function markOf(path: string): Promise<string> {
  return stat(path).then(
    ({ ino, mtimeMs }) => `${ino} ${mtimeMs}`,
    () => 'missing',
  );
}

/** For a lone node that keeps in a file what etcd would. The first durable write creates the file. */
export class StateFileCoordination extends InProcessCoordination {
  /** The file as this node last left it. */
  private known = 'missing';
  private queue: Promise<unknown> = Promise.resolve();
  private timer: NodeJS.Timeout | undefined;
  private failing = false;

  constructor(
    private readonly path: string,
    private readonly log: Logger,
  ) {
    super();
  }

  /** Rejects if the file cannot be read: to go on would be to drop its edits. */
  override async start(): Promise<void> {
    const known = await markOf(this.path);
    if (known === 'missing') return;
    try {
      const value = await readFile(this.path, 'utf8');
      const { records } = decodeRecord<{ records: Record<string, object> }>('it', { value });
      for (const [key, record] of Object.entries(records)) await super.write({ key, value: JSON.stringify(record) });
    } catch (error) {
      throw invalid(`cannot read the state file ${this.path}: ${(error as Error).message}`);
    }
    this.known = known;
  }

  override async write(write: Write): Promise<boolean> {
    // In turn, so that nothing comes between an edit's check, its save and its taking effect.
    const written = await (write.key === RULES ? this.inTurn(() => this.writeThrough(write)) : super.write(write));
    if (written && !write.durable && KEPT.test(write.key) && this.known !== 'missing') this.saveSoon();
    return written;
  }

  override async close(): Promise<void> {
    if (this.timer) this.flush();
    await this.queue;
    clearTimeout(this.timer);
  }

  private async writeThrough(write: Write): Promise<boolean> {
    if (write.durable && this.admits(write)) {
      await this.save(write).catch((error) => {
        const advice = 'nothing was changed. Give the node a file of its own, in a folder it can write, with --state';
        throw new WeirError('not-stored', `cannot store the edit in ${this.path}: ${error.message}; ${advice}`);
      });
    }
    return super.write(write);
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.queue.then(work);
    this.queue = result.catch(() => {});
    return result;
  }

  private saveSoon(): void {
    this.timer ??= setTimeout(() => this.flush(), SAVE_MS).unref();
  }

  private flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.inTurn(() => this.save()).catch((error) => {
      if (!this.failing) this.log.warn({ file: this.path, cause: error.message }, 'cannot write the state file');
      this.failing = true;
      this.saveSoon();
    });
  }

  private async save(pending?: Write): Promise<void> {
    const values = new Map([...this.copy].filter(([key]) => KEPT.test(key)).map(([key, { value }]) => [key, value]));
    if (pending) values.set(pending.key, pending.value!);
    const records = Object.fromEntries([...values].map(([key, value]) => [key, JSON.parse(value)]));
    const draft = `${this.path}.${process.pid}.tmp`;
    try {
      await writeFile(draft, `${encodeRecord({ records })}\n`, { flush: true, mode: 0o600 });
      const found = await markOf(this.path);
      if (found !== this.known && found !== 'missing') throw new Error('another process has written it');
      await rename(draft, this.path);
    } finally {
      await rm(draft, { force: true });
    }
    this.known = await markOf(this.path);
    this.failing = false;
    // Not every system can sync a folder, and the file is in place either way.
    await open(dirname(this.path))
      .then((folder) => folder.sync().finally(() => folder.close()))
      .catch(() => {});
  }
}
