// The terms of `mode: optimistic`. Each process has an allowance on a key, which only the store's word that the key has
// room renews. So once a key is full, no process admits more than one allowance on it.
import { type Limit, mostPerPeriod } from './limit.js';

/** The promise: this part of the limit over it, or one call a process if that is more. */
const EXCESS = 0.1;
/** A process that has just joined is not yet in the others' count, so it takes the fleet to be this large. */
export const NEWCOMERS = 500;
/** The longest that a count waits to be sent, unless the store is behind. */
export const SYNC_MS = 250;

const excessOf = ({ limit, capacity }: Limit): number => Math.floor(EXCESS * Math.min(limit, capacity));

/** The tokens that one of `processes` may admit on a key before the store has confirmed them. */
export function allowanceOf(limit: Limit, processes: number, cost: number): number {
  const excess = excessOf(limit);
  // The other half is for newcomers.
  const share = Math.floor(excess / 2 / processes);
  return Math.max(1, share, cost <= excess ? cost : 0);
}

/** A key with less than this left is never far from its limit, whatever the fleet's size. */
export function widestMargin({ capacity }: Limit): number {
  return Math.floor(capacity / 2);
}

/** The last tokens of a key, which only the store gives out. With two allowances each, most processes hear in time. */
export function marginOf(limit: Limit, processes: number, allowance: number): number {
  return Math.min(widestMargin(limit), 2 * processes * allowance);
}

/** As `mostPerPeriod`, in a fleet so small that one call a process is within the excess. */
export function mostOptimistic(limit: Limit): number {
  return mostPerPeriod(limit) + excessOf(limit) * (limit.traits.aligned && !limit.calendar ? 2 : 1);
}
