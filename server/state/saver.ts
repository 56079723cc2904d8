import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { BoundedTable } from '../../core/limits/memory-table/table.js';
import { steadyNow } from '../../runtime/clock.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { CountersFile } from './counters-file.js';
import { checkFolderOf } from './files.js';
import { StateLock } from './lock.js';
import { StateFileCoordination } from './state-file.js';

const SAVE_MS = 250;
/** A changed rules file comes into force just after the start, and may need counters that the saved rules do not. */
const KEEP_ALL_MS = 10_000;

type Part = 'records' | 'counters' | 'folder';

/** Keeps a lone node's records and counters on disk, and says when it cannot. */
export class StateSaver implements ProblemSource {
  readonly records: StateFileCoordination;
  readonly lock: StateLock;
  private readonly counters: CountersFile;
  /** The lock's term in which the counters were last read. */
  private term = 0;
  private readonly faults = new Map<Part, string>();
  private readonly stopping = new AbortController();
  private loops: Promise<void>[] = [];

  constructor(
    private readonly path: string,
    private readonly table: BoundedTable,
    ownClock: boolean,
    private readonly log: Logger,
  ) {
    this.lock = new StateLock(`${path}.lock`);
    this.records = new StateFileCoordination(path, this.lock, ownClock);
    this.counters = new CountersFile(`${path}.counters`, table, log);
  }

  get problems(): readonly Problem[] {
    const [cause] = this.faults.values();
    if (cause === undefined) return [];
    const advice = 'give the node a file of its own, in a folder it can write, with --state';
    const text = `The state file ${this.path} cannot be written (${cause}), so a restart would lose usage; ${advice}.`;
    return [{ kind: 'state-file', text }];
  }

  /** Call once `records` has started. */
  async start(): Promise<void> {
    this.term = this.lock.term;
    this.table.keepAllUntil = Number.POSITIVE_INFINITY;
    await this.counters.load();
    this.table.keepAllUntil = steadyNow() + KEEP_ALL_MS;
    // Each has a loop of its own, so that a slow one holds back no other.
    const jobs: [Part, () => Promise<void>][] = [
      ['records', () => this.records.save()],
      ['counters', () => this.saveCounters()],
      ['folder', () => checkFolderOf(this.path)],
    ];
    for (const [part, job] of jobs) await this.attempt(part, job);
    this.loops = jobs.map(([part, job]) => this.repeat(part, job));
  }

  async close(): Promise<void> {
    this.stopping.abort();
    const { loops } = this;
    this.loops = [];
    await Promise.all(loops);
    if (loops.length > 0) {
      await this.attempt('records', () => this.records.save(true));
      await this.attempt('counters', () => this.saveCounters().then(() => this.counters.finish()));
    }
    await this.counters.invalidate();
    await this.lock.release();
  }

  private async saveCounters(): Promise<void> {
    await this.lock.hold();
    if (this.term !== this.lock.term) {
      this.term = this.lock.term;
      await this.counters.invalidate();
    }
    await this.counters.save();
  }

  private async repeat(part: Part, job: () => Promise<void>): Promise<void> {
    const { signal } = this.stopping;
    for (let startedAt = performance.now(); ; ) {
      const hurry = part === 'counters' && this.counters.busy && !this.faults.has(part);
      const waitMs = hurry ? 0 : Math.max(0, startedAt + SAVE_MS - performance.now());
      await sleep(waitMs, undefined, { signal, ref: false }).catch(() => {});
      if (signal.aborted) return;
      startedAt = performance.now();
      await this.attempt(part, job);
    }
  }

  private async attempt(part: Part, job: () => Promise<void>): Promise<void> {
    const { faults, log, path: file } = this;
    try {
      await job();
      if (faults.delete(part) && faults.size === 0) log.info({ file }, 'the state file is written again');
    } catch (error) {
      const cause = (error as Error).message;
      if (faults.size === 0) log.warn({ file, cause }, 'cannot write the state file');
      faults.set(part, cause);
    }
  }
}
