// A pause stops a key for the whole fleet, whatever its usage.
import { checkAmount, MAX_WAIT_MS } from '../input.js';
import type { Limit } from './limit.js';
import type { Verdict } from './step.js';

/** A caller can wait out any pause. */
export const MAX_PAUSE_MS: number = MAX_WAIT_MS;

export function checkPauseLength(ms: number | undefined): asserts ms is number {
  checkAmount(ms as number, "a pause's ms", MAX_PAUSE_MS);
}

/** Turns a peek's verdict into a refusal. The usage may outlast the pause, so the wait is the longer of the two. */
export function pausedVerdict({ concurrent }: Limit, v: Verdict, leftMs: number): Verdict {
  // A permit may come back at any moment, so the wait for one to expire does not count.
  const mayFitSoon = v.fits || (concurrent && !v.paused && v.waitMs < Number.POSITIVE_INFINITY);
  return {
    ...v,
    fits: false,
    paused: true,
    remaining: 0,
    excess: v.excess - v.remaining,
    waitMs: Math.max(1, leftMs, mayFitSoon ? 0 : v.waitMs),
    resetMs: Math.max(leftMs, v.resetMs),
    crossed: 0,
  };
}
