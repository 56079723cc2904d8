import type { Limit } from './limit.js';

/** Charges `cost` if it fits. `bound` is the longest delay that a leaky bucket may impose. */
export const CHARGE = 0;
/** Answers as CHARGE would, and charges nothing. */
export const PEEK = 1;
/** Takes up to `cost` whole tokens for leases, leaving at least `bound` behind. */
export const DRAW = 2;
/** Adds `cost` whether it fits or not. A negative cost refunds the charge made at time `bound`. */
export const SETTLE = 3;
/**
 * As SETTLE, for a charge that was made `bound` ms ago without the store. What has run out by now is left out.
 * A negative cost comes off the key's newest usage, whenever that was charged.
 */
export const BACKDATE = 4;
/** As BACKDATE, but it adds only what the key's usage lacks of `cost`. */
export const RAISE = 5;
export type Operation = typeof CHARGE | typeof PEEK | typeof DRAW | typeof SETTLE | typeof BACKDATE | typeof RAISE;

/** One operation on one key. A store's unit of work is an array of these. */
export interface Step {
  readonly limit: Limit;
  readonly key: string;
  readonly operation: Operation;
  readonly cost: number;
  readonly bound: number;
  /** This step and the next are one request, applied together or not at all. */
  readonly joined: boolean;
}

/** A store's answer to one step. */
export interface Verdict {
  fits: boolean;
  remaining: number;
  /**
   * If it fits, the delay that a leaky bucket imposes; if not, the time until it would, or Infinity.
   * For a DRAW, the tokens taken.
   */
  waitMs: number;
  resetMs: number;
  /** The store's clock, which a refund must quote. 0 where no store charged the step. */
  at: number;
  degraded: boolean;
}

/** Anything that decides steps: memory, Redis, or a node across the network. */
export interface Store {
  /** One verdict a step, in order. If it rejects, the steps may have been applied or not. */
  apply(steps: readonly Step[]): Promise<Verdict[]>;
}

// One place builds each shape, so that the engine sees a single hidden class on the hot path.
export function step(
  limit: Limit,
  key: string,
  operation: Operation,
  cost: number,
  bound: number = Number.POSITIVE_INFINITY,
  joined: boolean = false,
): Step {
  return { limit, key, operation, cost, bound, joined };
}

export function verdict(
  fits: boolean,
  remaining: number,
  waitMs: number,
  resetMs: number,
  at: number,
  degraded: boolean,
): Verdict {
  return { fits, remaining, waitMs, resetMs, at, degraded };
}

/** The same steps, as one request. */
export function join(steps: readonly Step[]): Step[] {
  return steps.map((s, i) => step(s.limit, s.key, s.operation, s.cost, s.bound, i < steps.length - 1));
}

/** The index after the last step of the request that starts at `start`. */
export function requestEnd(steps: readonly Step[], start: number): number {
  let last = start;
  while (last < steps.length - 1 && steps[last]!.joined) last++;
  return last + 1;
}

export function refuses(s: Step, v: Verdict): boolean {
  return !v.fits && !s.limit.shadow;
}

/** Calls `each` for every step that changed its counter, with the tokens that it added or, if negative, gave back. */
export function forEachCharge(
  steps: readonly Step[],
  verdicts: readonly Verdict[],
  each: (s: Step, tokens: number, v: Verdict) => void,
): void {
  for (let start = 0, end = 0; start < steps.length; start = end) {
    end = requestEnd(steps, start);
    const request = steps.slice(start, end);
    if (request.some((s, i) => refuses(s, verdicts[start + i]!))) continue;
    for (const [i, s] of request.entries()) {
      const v = verdicts[start + i]!;
      const tokens = s.operation === DRAW ? v.waitMs : s.cost;
      if (v.fits && tokens !== 0 && s.operation !== PEEK && s.operation !== RAISE) each(s, tokens, v);
    }
  }
}

/** Takes back a charge that has just been made. */
export function undoing({ limit, key, cost }: Step, { at, degraded }: Verdict): Step {
  // One that was made in memory has no time on the store's clock. It is the newest.
  return degraded && !limit.concurrent ? step(limit, key, BACKDATE, -cost, 0) : step(limit, key, SETTLE, -cost, at);
}

/** Names a rule's key in maps and in Redis. Rule names hold no colon, so it is unambiguous. */
export function counterId(rule: string, key: string): string {
  return `${rule}:${key}`;
}
