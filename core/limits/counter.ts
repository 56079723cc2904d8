// lua/ holds this folder's arithmetic again, operation for operation, and a property test keeps the two equal.
import type { Algorithm, Limit } from './limit.js';

/** A key's usage. It holds what is used, not what is left, so a changed limit applies to it at once. */
export interface Counter {
  algorithm: Algorithm;
  used: number;
  /** Buckets: when `used` was last brought up to date. Windows: the time of the newest entry. */
  at: number;
  /** Buckets: when the bucket was last seen full. Windows: the count of the newest entry. */
  mark: number;
  /** When the key last started from cold. */
  since: number;
  /** Windows: the older entries as time and count, oldest first. Those before `head` have expired. */
  entries: number[] | undefined;
  head: number;
  /** Buckets: it was in no debt when last charged, so usage above the burst means that the burst has been cut. */
  withinBurst: boolean;
}

/** What an algorithm family does with a counter. `now` is never before `counter.at`. */
export interface Arithmetic {
  /** Takes over the usage that the other family counted. */
  adopt(counter: Counter): void;
  /** Frees what has refilled or expired. */
  advance(counter: Counter, limit: Limit, now: number): void;
  /** The time until `tokens` of the usage are free. A key that is warming up goes at its mean pace until `until`. */
  timeToFree(counter: Counter, limit: Limit, now: number, tokens: number, until?: number): number;
  charge(counter: Counter, limit: Limit, now: number, cost: number): void;
  /** Adds what is left now of a charge that was made at the earlier `time`. */
  backdate(counter: Counter, limit: Limit, now: number, tokens: number, time: number): void;
  /** Gives back tokens, unless the charge made at `chargedAt` has already run out. Infinity means any charge. */
  refund(counter: Counter, limit: Limit, now: number, tokens: number, chargedAt: number): void;
}

/** The part of the limit that applies: a third on a cold key, growing evenly to all of it. */
export function warmth(counter: Counter, limit: Limit, now: number): number {
  if (limit.warmUpMs === 0) return 1;
  return Math.min(1, (1 + (2 * (now - counter.since)) / limit.warmUpMs) / 3);
}
