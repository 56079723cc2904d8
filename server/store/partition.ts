import type { Step, Verdict } from '../../core/limits/step.js';
import { hash } from '../../core/sharding/hash.js';

/** Numbers a call to Redis. lua/call.lua reads it. */
export interface Stamp {
  readonly sequence: number;
  /** The last of this node's calls that Redis answered. If Redis has no receipt for it, it has lost data. */
  readonly confirmed: number;
  /** On the store's clock. A call that would run later is refused. */
  readonly notAfter: number;
}

export interface Probe {
  readonly clock: number;
  /** The latest unbroken run of this node's calls that Redis has carried out. */
  readonly firstRun: number;
  readonly lastRun: number;
  /** Redis had no trace of any node. */
  readonly empty: boolean;
}

/** Redis refused the call, so nothing was charged. After any other error, the call may have run or not. */
export class NotRun extends Error {
  constructor(
    readonly why: 'late' | 'lost' | 'failed',
    message: string,
  ) {
    super(message);
  }
}

/** Nothing ran, because these counters hold something that this release cannot read. */
export class Unreadable extends NotRun {
  constructor(
    readonly ids: ReadonlySet<string>,
    message: string,
  ) {
    super('failed', message);
  }
}

export interface Answer {
  readonly verdicts: Verdict[];
  /** False if the steps had to go one key at a time, without their stamp. */
  readonly stamped: boolean;
}

/** The keys that one Lua call can reach: all of them, or one slot of a Redis Cluster. */
export interface Partition {
  /** A call that is `patient` is not for a decision, and may take longer than the store's timeout. */
  send(steps: readonly Step[], stamp: Stamp, patient: boolean): Promise<Answer>;
  /** Undefined while its slot is being moved, when Redis answers but no receipt can be read. */
  probe(stamp: Stamp): Promise<Probe | undefined>;
}

/** Redis, as a node's engine uses it. */
export interface SharedStore {
  readonly partitions: readonly Partition[];
  readonly timeoutMs: number;
  /** Deletes a key's counter. False if that was not confirmed. */
  forget(rule: string, key: string): Promise<boolean>;
  /** The id of every counter, a page at a time. */
  scan(): AsyncIterable<string[]>;
}

/** Which of `count` partitions holds a counter. Part of the stored format. */
export function partitionOf(id: string, count: number): number {
  return count === 1 ? 0 : hash(id) % count;
}
