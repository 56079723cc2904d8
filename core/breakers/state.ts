import type { BreakerRule } from './rule.js';

/** `since` grows with each transition, so it also names a state and orders two of them. */
export type State = Closed | Open | HalfOpen | Forced;
export type StateName = State['name'];

interface Dated {
  readonly since: number;
  /** How much later `since` is than the state's true start, if the state before it was dated by a fast clock. */
  readonly aheadMs?: number;
}

/** `trips` counts the openings in a row. Above 0, the breaker has just recovered. */
export interface Closed extends Dated {
  readonly name: 'closed';
  readonly trips: number;
}

export interface Open extends Dated {
  readonly name: 'open';
  readonly trips: number;
  readonly cause: string;
  /** The clients whose probes failed last, oldest first. Others get the next probes. */
  readonly suspects: readonly string[];
}

export interface HalfOpen extends Dated {
  readonly name: 'half-open';
  readonly trips: number;
  readonly suspects: readonly string[];
  readonly passed: number;
  readonly failed: number;
}

export interface Forced extends Dated {
  readonly name: 'forced-open' | 'forced-closed';
  readonly trips: 0;
}

/** Of a breaker that has no history. */
export const CLOSED: Closed = { name: 'closed', since: Number.NEGATIVE_INFINITY, trips: 0 };
/** A ramp starts at this part of the traffic. */
const FIRST_SHARE = 0.1;

export function isForced(state: State): state is Forced {
  return state.name === 'forced-open' || state.name === 'forced-closed';
}

/** The `since` of the state after this one, also where clocks disagree. */
export function nextSince(state: State, now: number): number {
  return Math.max(now, state.since + 0.001);
}

/** The dates of a state that follows this one and begins at `start`. */
export function datedAfter(state: State, start: number): Dated {
  const since = nextSince(state, start);
  return since - start >= 1 ? { since, aheadMs: since - start } : { since };
}

/** When it began. */
export function startOf({ since, aheadMs = 0 }: State): number {
  return since - aheadMs;
}

/** Whether `state` replaces `other`. Every node picks the same of two. */
export function supersedes(state: State, other: State): boolean {
  if (state.since !== other.since) return state.since > other.since;
  const progress = (each: State): number => (each.name === 'half-open' ? each.passed + each.failed : 0);
  if (progress(state) !== progress(other)) return progress(state) > progress(other);
  return JSON.stringify(state) > JSON.stringify(other);
}

/** When probes may start. The open time doubles with each failed recovery, up to its most. */
export function openUntil(state: State, rule: BreakerRule): number {
  return startOf(state) + Math.min(rule.maxOpenMs, rule.openMs * 2 ** (state.trips - 1));
}

/** The part of the calls that a closed breaker lets through. */
export function rampShare(state: State, rule: BreakerRule, now: number): number {
  if (state.trips === 0 || now >= startOf(state) + rule.rampUpMs) return 1;
  return FIRST_SHARE + ((1 - FIRST_SHARE) * Math.max(0, now - startOf(state))) / Math.max(1, rule.rampUpMs);
}
