import { randomUUID } from 'node:crypto';
import { readFile, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { bootId } from './clock-stamp.js';
import { unlessMissing } from './files.js';

/** A lock that has not been renewed for this long has no holder. */
const STALE_MS = 5000;
const RENEW_MS = 1000;

const thisProcess = (): { host: string; pid: number; started: number } => ({
  host: `${hostname()} ${bootId()}`,
  pid: process.pid,
  started: performance.timeOrigin,
});

/** True only if that is certain, which it can be on this host alone. */
function hasDied(holder: string): boolean {
  const own = thisProcess();
  try {
    const { host, pid, started } = JSON.parse(holder);
    if (host !== own.host) return false;
    // In a container, every run has the same id.
    if (pid === own.pid) return started !== own.started;
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

/** Lets one process at a time write a node's state. After `kill -9`, the next run on the host has it at once. */
export class StateLock {
  /** Counts the times that it was taken. Between two terms, another process may have written. */
  term = 0;
  private readonly text = JSON.stringify({ format: 1, ...thisProcess(), id: randomUUID() });
  private seen: { mark: string; at: number } | undefined;
  private renewedAt = 0;
  private holding: Promise<void> | undefined;

  constructor(private readonly path: string) {}

  /** Takes or renews the lock, or rejects with the cause. Call before each write, and at least every second. */
  hold(): Promise<void> {
    this.holding ??= this.takeOrRenew().finally(() => {
      this.holding = undefined;
    });
    return this.holding;
  }

  async release(): Promise<void> {
    if ((await readFile(this.path, 'utf8').catch(() => '')) === this.text) await rm(this.path).catch(() => {});
  }

  private async takeOrRenew(): Promise<void> {
    const holder = await unlessMissing(readFile(this.path, 'utf8'));
    if (holder === this.text) {
      if (performance.now() - this.renewedAt < RENEW_MS) return;
      this.renewedAt = performance.now();
      return utimes(this.path, new Date(), new Date());
    }
    if (holder !== undefined) {
      if (!(await this.isAbandoned(holder))) throw new Error(`another process is writing it, and holds ${this.path}`);
      await rm(this.path, { force: true });
    }
    await writeFile(this.path, this.text, { flag: 'wx', mode: 0o600 }).catch(async (error) => {
      // A full disk leaves an empty file.
      if (error.code !== 'EEXIST') await rm(this.path, { force: true }).catch(() => {});
      throw error;
    });
    this.term++;
  }

  private async isAbandoned(holder: string): Promise<boolean> {
    // Only at the start: two containers of one name each assume that the other is dead, and would swap the lock for ever.
    if (this.term === 0 && this.seen === undefined && hasDied(holder)) return true;
    const mark = `${holder} ${(await stat(this.path)).mtimeMs}`;
    if (mark !== this.seen?.mark) this.seen = { mark, at: performance.now() };
    return performance.now() - this.seen.at >= STALE_MS;
  }
}
