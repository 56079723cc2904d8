import type { Limit } from '../limits/limit.js';
import { tokensIn } from './terms.js';

/** A key with fewer calls than this in a second gives its lease up. */
const QUIET_CALLS = 5;
/**
 * A caller that waits for each answer asks only as fast as it is served, so running dry says little of what it would
 * take. Its demand then counts this many times over, but only up to a small part of the key's rate.
 */
const DRY_GROWTH = 8;
const DRY_MOST = 1 / 16;
/** The only holder of a calm key takes tokens from nobody, and may have to wait a long round for more. */
const DRY_GROWTH_ALONE = 64;
/** Such a caller is slow on all its keys until the last has enough, so the others keep their stocks for this long. */
const DRY_HOLD_MS = 1000;
/** The rate that a key is stocked for before it is busy, in tokens a second, and at most as a part of its limit's. */
const EXPECTED_RATE = 500;
const EXPECTED_MOST = 1 / 64;

/** What a holder's callers ask of one key. */
export class Demand {
  /** In tokens a second. */
  rate = 0;
  /** Of a mean call. */
  cost = 1;
  // Since the last measurement.
  private asked = 0;
  private calls = 0;
  private measuredAt: number;
  private grownRate = 0;
  private grownUntil = 0;
  private quietCheckAt: number;
  private quietCalls = 0;

  constructor(now: number) {
    this.measuredAt = now;
    this.quietCheckAt = now + 1000;
  }

  count(tokens: number, calls: number): void {
    this.asked += tokens;
    this.calls += calls;
  }

  /** An average that forgets within about a `round`, whether renewals are a round or a moment apart. */
  measure(now: number, round: number): void {
    const rounds = Math.max(1e-6, (now - this.measuredAt) / round);
    const kept = Math.exp(-rounds);
    const rate = (Math.max(0, this.asked) * 1000) / (rounds * round);
    this.rate = this.rate * kept + rate * (1 - kept);
    if (this.calls > 0) this.cost = Math.max(1, this.asked / this.calls);
    this.quietCalls += this.calls;
    this.asked = 0;
    this.calls = 0;
    this.measuredAt = now;
  }

  /** For a holder that has run dry. */
  grow(limit: Limit, alone: boolean, now: number): void {
    this.grownRate = Math.min((alone ? DRY_GROWTH_ALONE : DRY_GROWTH) * this.rate, DRY_MOST * tokensIn(limit, 1000));
    this.grownUntil = now + DRY_HOLD_MS;
    this.holdGrowth(now);
  }

  /** For a key that should be busy by `time`. Until then it counts as grown, and is not found quiet. */
  expectBy(limit: Limit, time: number): void {
    this.grownRate = Math.min(EXPECTED_RATE, EXPECTED_MOST * tokensIn(limit, 1000));
    this.grownUntil = this.quietCheckAt = time;
  }

  /** Keeps the rate from falling soon after it has grown. */
  holdGrowth(now: number): void {
    if (now < this.grownUntil) this.rate = Math.max(this.rate, this.grownRate);
  }

  /** Once a second, tells whether the key has had too few calls to keep its lease. */
  checkQuiet(now: number): boolean {
    if (now < this.quietCheckAt) return false;
    const quiet = this.quietCalls < QUIET_CALLS;
    this.quietCalls = 0;
    this.quietCheckAt = now + 1000;
    return quiet;
  }
}
