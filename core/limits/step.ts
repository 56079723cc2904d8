import type { Flow } from './flow.js';
import type { Limit } from './limit.js';

/** Charges `cost` if it fits. A leaky bucket may impose a delay of up to `maxDelayMs`. */
export const CHARGE = 0;
/** Answers as CHARGE would, and charges nothing. */
export const PEEK = 1;
/** Takes up to `cost` whole tokens for leases, leaving at least `reserve` behind. */
export const DRAW = 2;
/** Adds `cost` whether it fits or not. A negative cost refunds the charge made at `chargedAt`. */
export const SETTLE = 3;
/**
 * As SETTLE, for a charge that was made `ageMs` ago without the store. What has run out by now is left out.
 * A negative cost comes off the first usage since then, and what that lacks off the newest.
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
  // Each operation reads one of these four; see above.
  readonly maxDelayMs: number;
  readonly reserve: number;
  readonly chargedAt: number;
  readonly ageMs: number;
  /** This step and the next are one request, applied together or not at all. */
  readonly joined: boolean;
  /** The tenant and priority that the call named. A store pays them no heed. */
  readonly flow: Flow | undefined;
}

/** A store's answer to one step. */
export interface Verdict {
  fits: boolean;
  remaining: number;
  /** If it fits, the delay that a leaky bucket imposes; if not, the time until it would, or Infinity. */
  waitMs: number;
  /** The tokens that a DRAW took. */
  drawn: number;
  resetMs: number;
  /** The key's usage, less `capacity - remaining`. It is above 0 in a debt, and below while the key warms up. */
  excess: number;
  /** A bit for each of the limit's `marks` that the usage has passed and no earlier CHARGE has told of. */
  crossed: number;
  /** The store's clock, which a refund must quote. 0 where no store charged the step. */
  at: number;
  degraded: boolean;
  /** It does not fit because the key is paused. */
  paused: boolean;
  /** Several tenants want more of the key than it has, and its owner has shared it out. */
  contended: boolean;
}

/** Anything that decides steps: memory, Redis, or a node across the network. */
export interface Store {
  /** One verdict a step, in order. If it rejects, the steps may have been applied or not. */
  apply(steps: readonly Step[]): Promise<Verdict[]>;
}

// One place builds each shape, so that V8 sees a single hidden class on the hot path.
/** `argument` is the one of `maxDelayMs`, `reserve`, `chargedAt` and `ageMs` that the operation reads. */
export function step(
  limit: Limit,
  key: string,
  operation: Operation,
  cost: number,
  argument: number = Number.POSITIVE_INFINITY,
  joined: boolean = false,
  flow?: Flow,
): Step {
  return {
    limit,
    key,
    operation,
    cost,
    maxDelayMs: operation < DRAW ? argument : Number.POSITIVE_INFINITY,
    reserve: operation === DRAW ? argument : 0,
    chargedAt: operation === SETTLE ? argument : 0,
    ageMs: operation >= BACKDATE ? argument : 0,
    joined,
    flow,
  };
}

/** As given to `step`. On the wire and in Lua, the four share a column. */
export function argumentOf(s: Step): number {
  return s.operation < DRAW ? s.maxDelayMs : s.reserve + s.chargedAt + s.ageMs;
}

export function verdict(
  fits: boolean,
  remaining: number,
  waitMs: number,
  resetMs: number,
  at: number,
  degraded: boolean,
): Verdict {
  return {
    fits,
    remaining,
    waitMs,
    drawn: 0,
    resetMs,
    excess: 0,
    crossed: 0,
    at,
    degraded,
    paused: false,
    contended: false,
  };
}

export function usedOf({ capacity }: Limit, { remaining, excess }: Verdict): number {
  return capacity - remaining + excess;
}

/** For verdicts from the wire, where the tokens of a DRAW travel in the column of waits. */
export function withDraws(steps: readonly Step[], verdicts: Verdict[]): Verdict[] {
  for (let i = 0; i < steps.length; i++) {
    const v = verdicts[i]!;
    if (steps[i]!.operation === DRAW) [v.drawn, v.waitMs] = [v.waitMs, 0];
  }
  return verdicts;
}

/** The same steps, as one request. */
export function join(steps: readonly Step[]): Step[] {
  return steps.map((s, i) => step(s.limit, s.key, s.operation, s.cost, argumentOf(s), i < steps.length - 1, s.flow));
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
      const tokens = s.operation === DRAW ? v.drawn : s.cost;
      if (v.fits && tokens !== 0 && s.operation !== PEEK && s.operation !== RAISE) each(s, tokens, v);
    }
  }
}

/** Takes back a charge that has just been made. */
export function undoing({ limit, key, cost }: Step, { at, degraded }: Verdict): Step {
  // A charge made during an outage has no time on the store's clock, so it comes off the key's newest usage.
  return degraded && !limit.concurrent ? step(limit, key, BACKDATE, -cost, 0) : step(limit, key, SETTLE, -cost, at);
}

/** The steps that take back all that these have charged. */
export function refundsOf(steps: readonly Step[], verdicts: readonly Verdict[]): Step[] {
  const refunds: Step[] = [];
  if (verdicts.length > 0) forEachCharge(steps, verdicts, (s, _, v) => refunds.push(undoing(s, v)));
  return refunds;
}

/** Names a rule's key in maps and in Redis. Rule names hold no colon, so it is unambiguous. */
export function counterId(rule: string, key: string): string {
  return `${rule}:${key}`;
}
