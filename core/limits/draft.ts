import { type Arithmetic, type Counter, freshCounter, LEASE_LIFETIME_MS, warmth } from './counter.js';
import type { Limit } from './limit.js';

/** Absorbs rounding in a bucket's refill, so that a call made right at its retry time passes. */
export const EPSILON = 1e-9;

/** Where counters live between requests. */
export interface CounterTable {
  /** A copy, except that `entries` is the table's own array. */
  get(id: string): Counter | undefined;
  /** `keepMs` is how long the counter differs from a fresh one; `fill` is the part of its capacity in use. */
  set(id: string, counter: Counter, now: number, keepMs: number, fill: number): void;
  /** The key was refused, so forgetting it before `until` would let a caller through. */
  pin(id: string, now: number, until: number): void;
}

/** A counter being worked on. It is a copy, so that a refusal changes nothing. */
export interface Draft {
  readonly id: string;
  readonly counter: Counter;
  readonly arithmetic: Arithmetic;
  readonly now: number;
  /** The limit's capacity, or less while the key warms up. */
  capacity: number;
  /** Tokens that earlier steps of this request will take from the same key. */
  pending: number;
}

/** Reads a counter and brings it up to the clock. */
export function open(table: CounterTable, id: string, limit: Limit, clock: number): Draft {
  const { traits } = limit;
  const { arithmetic } = traits;
  const counter = table.get(id) ?? freshCounter(traits, clock);
  // A clock that steps back stands still for this key, so no interval refills twice. But a window's newest entry may
  // be ahead of the clock by right, if it is of leased tokens, and stays so through a change of rule.
  const postdated = !(counter.algorithm.bucket && traits.bucket) && counter.at <= clock + LEASE_LIFETIME_MS;
  const now = postdated ? clock : Math.max(clock, counter.at);
  if (traits.bucket) counter.at = Math.min(counter.at, now);
  if (counter.algorithm.arithmetic !== arithmetic) {
    Object.assign(counter, { fullAt: 0, newest: 0, peak: 0, entries: undefined, head: 0 });
    arithmetic.adopt(counter);
  }
  counter.algorithm = traits;
  const cold = now - counter.at >= limit.perMs + limit.warmUpMs;
  arithmetic.advance(counter, limit, now);
  if (cold && counter.used === 0) counter.since = now;
  return { id, counter, arithmetic, now, capacity: limit.capacity * warmth(counter, limit, now), pending: 0 };
}
