// `notifyAt`. A counter keeps only the greatest part of its limit that a decision has told of, so the store needs no marks.
import { parsePercent } from '../text/percent.js';
import type { Limit } from './limit.js';
import { CHARGE, type Step, type Verdict } from './step.js';

export const MAX_MARKS = 16;
/** So that rounding cannot put 333 of 1,000 below 33.3%. */
const A_HAIR_LESS = 1 - 1e-14;

/** As `Verdict.crossed`, for usage that has grown from the part `peak` of the limit to `used` tokens. */
export function marksPassed({ marks, limit }: Limit, peak: number, used: number): number {
  let bits = 0;
  for (let i = 0; i < marks.length; i++) {
    const part = parsePercent(marks[i]!) * A_HAIR_LESS;
    if (peak < part && part <= used / limit) bits |= 1 << i;
  }
  return bits;
}

/** The marks that this step's decision tells of. Memory that stands in for Redis cannot know which have been told. */
export function crossedBy({ limit, operation }: Step, { crossed, degraded }: Verdict): string[] | undefined {
  if (crossed === 0 || degraded || operation !== CHARGE) return undefined;
  return limit.marks.filter((_, i) => crossed & (1 << i));
}
