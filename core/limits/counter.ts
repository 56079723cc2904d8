// What every algorithm works on, and what it must provide. The files in lua/ repeat the arithmetic for Redis, operation
// for operation, and test/integration/lua-equality.test.ts keeps the two equal.
import type { Calendar } from './calendar.js';

/** A key's usage. It holds what is used, not what is left, so a changed limit applies to it at once. */
export interface Counter {
  /** The one that last counted it. */
  algorithm: Traits;
  used: number;
  /** A bucket's `used` is as of this time. In a window it is the time of the newest entry, which may be postdated. */
  at: number;
  /** When the key's warm-up began: its first use, or its first after it had been idle. */
  since: number;
  /** When a bucket was last seen full, with nothing used. 0 in a window. */
  fullAt: number;
  /** A bucket was in no debt when last charged. If its usage is now above the burst, the burst has been cut. */
  withinBurst: boolean;
  /** The tokens in a window's newest entry. 0 in a bucket. */
  newest: number;
  /** In a quota: the greatest part of its limit that a decision of this period has told of. Otherwise 0. */
  peak: number;
  /** A window's older entries, oldest first, each as a time and then its tokens. A quota keeps its period here. */
  entries: number[] | undefined;
  /** The index in `entries` of the first that has not expired. */
  head: number;
}

/** The part of a `Limit` that the arithmetic reads. */
export interface Rate {
  readonly traits: Traits;
  readonly limit: number;
  readonly perMs: number;
  /** The most that a key can have in use: a bucket's burst, a window's limit. */
  readonly capacity: number;
  readonly warmUpMs: number;
  /** With one, `perMs` is its longest period. */
  readonly calendar: Calendar | undefined;
}

/** How usage is added and freed. Several algorithms may share one. In a bucket, `now` is never before `counter.at`. */
export interface Arithmetic {
  /** Its Lua is in lua/NAME.lua, in functions whose names start with NAME_. */
  readonly name: string;
  /** Takes over `used` and `at` from another arithmetic, whose own fields have been cleared. */
  adopt(counter: Counter): void;
  /** Frees what has refilled or expired. */
  advance(counter: Counter, limit: Rate, now: number): void;
  /** The time until `tokens` of the usage are free. A key that is warming up goes at its mean pace until `until`. */
  timeToFree(counter: Counter, limit: Rate, now: number, tokens: number, until?: number): number;
  charge(counter: Counter, limit: Rate, now: number, cost: number): void;
  /** Adds what is left now of a charge that was made at the earlier `time`. */
  backdate(counter: Counter, limit: Rate, now: number, tokens: number, time: number): void;
  /** Gives back tokens, unless the charge made at `chargedAt` has already run out. */
  refund(counter: Counter, limit: Rate, now: number, tokens: number, chargedAt: number): void;
  /** Gives back tokens of a charge that was made at `time` or later. */
  release(counter: Counter, limit: Rate, now: number, tokens: number, time: number): void;
}

/** All that the rest of the code may ask of an algorithm. */
export interface Traits {
  /** Stands for it in stored counters, so it never changes. Below 16. */
  readonly number: number;
  readonly arithmetic: Arithmetic;
  /** A bucket has a `burst`, and its usage drains evenly. Otherwise it is a window, whose charges expire whole. */
  readonly bucket: boolean;
  /** An admitted call is told to wait, so that calls go evenly. */
  readonly paces: boolean;
  /** Its tokens may be leased to clients. */
  readonly leasable: boolean;
  /** A leased token is charged as of the end of its life, since its usage runs out a period after it is spent. */
  readonly postdates: boolean;
  /** All usage ends together, at each multiple of the period on the store's clock, or by the calendar. */
  readonly aligned: boolean;
  /** A window keeps one entry for each of this many slots of its period. Infinity is one for each instant. */
  readonly slots: number;
  /** Its value in Redis may be long, so the script reads it in pages. */
  readonly paged: boolean;
  /** The most that one key is admitted in any stretch of the period, whatever its calls cost, leases aside. */
  mostPerPeriod(limit: Rate): number;
}

export function freshCounter(algorithm: Traits, now: number): Counter {
  return {
    algorithm,
    used: 0,
    at: now,
    since: now,
    fullAt: 0,
    withinBurst: false,
    newest: 0,
    peak: 0,
    entries: undefined,
    head: 0,
  };
}

/** A counter has only one of `fullAt`, `newest` and `peak`, so in storage they share one column, the mark. */
export function markOf({ fullAt, newest, peak }: Counter): number {
  return fullAt + newest + peak;
}

/** A counter from its stored columns. */
export function storedCounter(
  algorithm: Traits,
  used: number,
  at: number,
  mark: number,
  since: number,
  withinBurst: boolean,
  entries: number[] | undefined,
  head: number,
): Counter {
  const fullAt = algorithm.bucket ? mark : 0;
  const peak = algorithm.arithmetic.name === 'quota' ? mark : 0;
  const newest = mark - fullAt - peak;
  return { algorithm, used, at, since, fullAt, withinBurst, newest, peak, entries, head };
}

/** The part of the limit that applies: a third on a cold key, growing evenly to all of it. */
export function warmth(counter: Counter, limit: Rate, now: number): number {
  if (limit.warmUpMs === 0) return 1;
  return Math.min(1, (1 + (2 * (now - counter.since)) / limit.warmUpMs) / 3);
}

/** The longest that a leased token lives. */
export const LEASE_LIFETIME_MS = 1000;

/** The life of a window's leased token. It is short beside the period, since the token may count that much longer. */
export function windowLeaseMs({ perMs }: Rate): number {
  return Math.min(LEASE_LIFETIME_MS, perMs / 4);
}

/** How far ahead of the clock the tokens of a DRAW are charged. */
export function postdateMs(limit: Rate): number {
  return limit.traits.postdates ? windowLeaseMs(limit) : 0;
}
