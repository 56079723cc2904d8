// What the holder of a lease and the owner of its key agree on. A round is the time from one draw of tokens
// from the store to the next, and a holder's stock is the tokens that it has in hand.
import { LEASE_LIFETIME_MS, windowLeaseMs } from '../limits/counter.js';
import type { Limit } from '../limits/limit.js';

export { LEASE_LIFETIME_MS };

/** The most leases that one holder may have. */
export const MAX_LEASES = 10_000;
/** The most lots that one renewal may hand back. */
export const MAX_RETURNED_LOTS = 16;
/** The usual round. `roundMs` shortens it for a small bucket. */
export const ROUND_MS = 100;
/** The round of a key that is far from its limit. Nobody there is short of tokens, so it can save on renewals. */
export const CALM_ROUND_MS = 4 * ROUND_MS;
const SHORTEST_ROUND_MS = ROUND_MS / 16;

/** See `Renewal` in limiter.proto. */
export interface Renewal {
  rule: string;
  key: string;
  demand: number;
  cost: number;
  held: number;
  consumed: number;
  returned: number;
  direct: number;
  release: boolean;
  window: boolean;
  returnedLots: ReturnedLot[];
}

export interface ReturnedLot {
  tokens: number;
  chargedAt: number;
}

/** See `Grant` in limiter.proto. */
export interface Grant {
  tokens: number;
  ttlMs: number;
  renewInMs: number;
  calm: boolean;
  limited: boolean;
  shared: boolean;
  share: number;
  remaining: number;
  resetMs: number;
  chargedAt: number;
  degraded: boolean;
  contended?: boolean | undefined;
}

/** No tokens: the holder goes to the store and asks again later, soon enough to stay counted. */
export const DECLINED: Grant = {
  tokens: 0,
  ttlMs: 0,
  renewInMs: LEASE_LIFETIME_MS / 2,
  calm: false,
  limited: false,
  shared: false,
  share: 0,
  remaining: 0,
  resetMs: 0,
  chargedAt: 0,
  degraded: false,
};

/** The tokens that accrue in `ms`. */
export function tokensIn(limit: Limit, ms: number): number {
  return (limit.limit * ms) / limit.perMs;
}

/** Tokens expire this long after they left the store. */
export function lifetimeMs(limit: Limit): number {
  return limit.traits.bucket ? LEASE_LIFETIME_MS : windowLeaseMs(limit);
}

/**
 * The time between draws. Only accrued tokens are leased, so a small bucket is drawn more often, before it
 * is half full. So is a short window, whose tokens must last for a stock's two rounds and a little more.
 * Halving keeps the rounds of all keys in step, and one message renews them all.
 */
export function roundMs(limit: Limit): number {
  let ms = ROUND_MS;
  while (ms > SHORTEST_ROUND_MS && (tokensIn(limit, 2 * ms) > limit.capacity || 2.5 * ms > lifetimeMs(limit))) ms /= 2;
  return ms;
}

/** Under overload, each token that lies unspent in the bucket or in a stock means a refused call. Short rounds leave fewer. */
export function overloadRoundMs(limit: Limit): number {
  return Math.max(SHORTEST_ROUND_MS, roundMs(limit) / 2);
}

/** A lease pays only if each holder's share is a call or more in `ROUND_MS`, and the bucket holds two of the shortest rounds. */
export function worthLeasing(limit: Limit, holders: number, cost: number): boolean {
  return (
    limit.leased &&
    tokensIn(limit, ROUND_MS) >= holders * Math.max(1, cost) &&
    tokensIn(limit, 2 * SHORTEST_ROUND_MS) <= limit.capacity
  );
}

/**
 * A draw brings one bucket at most, and a holder has one renewal under way at a time. So a lease cannot carry `rate`
 * tokens a second if that fills most of the bucket during a renewal's round trip; the rest is for the wait between two.
 */
export function tooSlowFor(limit: Limit, rate: number, tripMs: number): boolean {
  return (rate * tripMs) / 1000 > 0.6 * limit.capacity;
}

/**
 * What a holder should start a round with: its demand for that round and the next, and four standard deviations more
 * for random arrivals. `demand` is in tokens a second, `cost` is that of a mean call, and `round` is in milliseconds.
 */
export function stockFor(demand: number, cost: number, round: number): number {
  const expected = (demand * round) / 1000;
  // Two calm rounds would outlast the tokens.
  const next = (demand * Math.min(round, CALM_ROUND_MS / 2)) / 1000;
  return Math.ceil(expected + next + 4 * Math.sqrt(expected * cost) + cost);
}
