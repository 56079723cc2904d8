import { readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { WeirError } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { Write } from '../cluster/coordination.js';
import { InProcessCoordination } from '../cluster/in-process.js';
import { type BreakerRecord, decodeRecord, encodeRecord, RULES } from '../cluster/records.js';
import { decodeVersion, replay } from '../cluster/stored-rules.js';
import { type ClockStamp, isOutdated, shiftSince, stampNow } from './clock-stamp.js';
import { syncFolderOf } from './files.js';
import type { StateLock } from './lock.js';
import { isPatchRecord, RulesLog } from './rules-log.js';

const KEPT = /^(rules|history\/|parts\/|breakers\/|bans\/|pauses\/|backlog\/)/;
/** The rules file alone can make these again, so they are no reason to create the file. */
const FROM_RULES_FILE = /^(rules|history\/)/;
/** Only the stored rules say what a bad file of a folder held when it was good. */
const FROM_FOLDER = /"files":\{/;
/** The fields of a ban or a pause that hold a time. */
const BAN_TIMES = ['since', 'until', 'overUntil', 'forgetAt', 'voidsBefore'];
const PIECE_LENGTH = 256 * 1024;

interface Contents {
  readonly records: Record<string, object>;
  /** Absent if the records' times are on the clock of Redis, or come from a release that saved none. */
  readonly clock?: ClockStamp | undefined;
}

/** Differs after each write, and not after a change of owner or mode. */
function fingerprintOf(path: string): Promise<string> {
  return stat(path).then(
    ({ ino, mtimeMs }) => `${ino} ${mtimeMs}`,
    () => 'missing',
  );
}

/** The record, on a clock that is `ms` ahead. */
function shifted(key: string, record: object, ms: number): object {
  const { state } = record as BreakerRecord;
  if (ms === 0) return record;
  if (key.startsWith('bans/') || key.startsWith('pauses/')) {
    const fields = Object.entries(record).map(([name, value]) => [name, BAN_TIMES.includes(name) ? value + ms : value]);
    return Object.fromEntries(fields);
  }
  return key.startsWith('breakers/') && state ? { ...record, state: { ...state, since: state.since + ms } } : record;
}

/** The file's text. The values are JSON already, and handling thousands at once would hold up decisions. */
function* inPieces(values: ReadonlyMap<string, string>, clock: ClockStamp | undefined): Generator<string> {
  let piece = `${encodeRecord({ clock }).slice(0, -1)},"records":{`;
  let comma = '';
  for (const [key, value] of values) {
    piece += `${comma}${JSON.stringify(key)}:${value}`;
    comma = ',';
    if (piece.length < PIECE_LENGTH) continue;
    yield piece;
    piece = '';
  }
  yield `${piece}}}\n`;
}

/** For a lone node that keeps in a file what etcd would. An edit is saved at once, and all else by `save`. */
export class StateFileCoordination extends InProcessCoordination {
  /** The file as this node last left it. */
  private known = 'missing';
  /** The lock's term in which this node last read the file. */
  private term = 0;
  private queue: Promise<unknown> = Promise.resolve();
  private unsaved = false;
  private stamp: ClockStamp | undefined;
  private readonly log: RulesLog;

  /** `ownClock` says that the times in records are on this node's clock. */
  constructor(
    private readonly path: string,
    private readonly lock: StateLock,
    private readonly ownClock: boolean,
  ) {
    super();
    this.log = new RulesLog(`${path}.rules`);
  }

  /** Rejects if the file cannot be read: to go on would be to drop its edits. */
  override async start(): Promise<void> {
    // A node serves without the lock, and `save` reports the cause.
    await this.lock.hold().catch(() => {});
    await this.load();
  }

  override async write(write: Write): Promise<boolean> {
    const { key, value, durable } = write;
    // In turn, so that nothing comes between an edit's check, its save and its taking effect.
    const written = await (key === RULES ? this.inTurn(() => this.writeThrough(write)) : super.write(write));
    if (!written || (durable && key === RULES) || !KEPT.test(key)) return written;
    this.log.note(key, value);
    const needed = key === RULES && (isPatchRecord(value) || FROM_FOLDER.test(value ?? ''));
    if (needed || this.known !== 'missing' || !FROM_RULES_FILE.test(key)) this.unsaved = true;
    return true;
  }

  /** Writes the file if it is behind, or if this is the `last` time. Rejects if it could not be written. */
  save(last: boolean = false): Promise<void> {
    return this.inTurn(async () => {
      await this.claim();
      const found = await this.checkUnchanged();
      const restamp = this.ownClock && (last || this.stamp === undefined || isOutdated(this.stamp));
      if (this.unsaved || (this.known !== 'missing' && (restamp || found === 'missing'))) await this.replace();
    });
  }

  override async close(): Promise<void> {
    // The node saves once more when it has stopped, and reports a failure then.
    await (this.unsaved ? this.save().catch(() => {}) : this.queue);
  }

  private async load(): Promise<void> {
    const known = await fingerprintOf(this.path);
    if (known !== 'missing' && known !== this.known) {
      try {
        const { records, clock } = decodeRecord<Contents>('it', { value: await readFile(this.path, 'utf8') });
        const shift = clock ? shiftSince(clock) : 0;
        const values = await this.log.load();
        for (const [key, record] of Object.entries(records)) {
          values.set(key, JSON.stringify(shifted(key, record, shift)));
          this.log.note(key, values.get(key));
        }
        // The rules come after the records that they build on.
        for (const [key, value] of values) if (key !== RULES) await super.write({ key, value });
        if (values.has(RULES)) await super.write({ key: RULES, value: this.complete(values.get(RULES)!) });
        // A file with no stamp is left as it is until something changes.
        this.stamp = clock && shift !== 0 ? undefined : stampNow();
      } catch (error) {
        throw invalid(`cannot read the state file ${this.path}: ${(error as Error).message}`);
      }
      this.known = known;
    }
    this.term = this.lock.term;
  }

  /** Throws if the rules build on records that have not been loaded. */
  private complete(value: string): string {
    try {
      if (isPatchRecord(value)) replay(decodeVersion(RULES, { value }), this.copy);
      return value;
    } catch (error) {
      throw new Error(`${(error as Error).message}; restore it together with the folder ${this.log.folder}`);
    }
  }

  /** Holds the lock, and takes in what its last holder wrote. */
  private async claim(): Promise<void> {
    await this.lock.hold();
    if (this.term !== this.lock.term) await this.load();
  }

  private async writeThrough(write: Write): Promise<boolean> {
    try {
      if (write.durable) await this.claim();
      if (write.durable && this.admits(write)) await this.replace(write);
    } catch (error) {
      const advice = 'nothing was changed. Give the node a file of its own, in a folder it can write, with --state';
      throw new WeirError(
        'not-stored',
        `cannot store the edit in ${this.path}: ${(error as Error).message}; ${advice}`,
      );
    }
    return super.write(write);
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.queue.then(work);
    this.queue = result.catch(() => {});
    return result;
  }

  /** An earlier release writes the file without the lock. */
  private async checkUnchanged(): Promise<string> {
    const found = await fingerprintOf(this.path);
    if (found !== this.known && found !== 'missing') throw new Error('another process has written it');
    return found;
  }

  private async replace(pending?: Write): Promise<void> {
    const values = new Map<string, string>();
    for (const [key, { value }] of this.copy) if (KEPT.test(key) && !this.log.holds(key)) values.set(key, value);
    if (pending) values.set(pending.key, pending.value!);
    const clock = this.ownClock ? stampNow() : undefined;
    const draft = `${this.path}.${process.pid}.tmp`;
    const { unsaved } = this;
    const { spent } = this.log;
    this.unsaved = false;
    try {
      await this.checkUnchanged();
      await this.log.save();
      await writeFile(draft, inPieces(values, clock), { flush: true, mode: 0o600 });
      await this.checkUnchanged();
      await rename(draft, this.path);
    } catch (error) {
      this.unsaved ||= unsaved;
      await rm(draft, { force: true }).catch(() => {});
      throw error;
    }
    this.known = await fingerprintOf(this.path);
    this.stamp = clock;
    await syncFolderOf(this.path);
    await this.log.remove(spent).catch(() => {});
  }
}
