import { warmth } from './counter.js';
import { type Draft, EPSILON } from './draft.js';
import { DRAW, type Step, type Verdict, verdict } from './step.js';

const EPSILON_MS = 1e-3;
const WAIT_PRECISION = 1 / 128;

/** The time until a step fits. A key that is warming up gains capacity meanwhile, so that time is found by bisection. */
function timeToFit({ limit, cost, maxDelayMs }: Step, { counter, arithmetic, now, capacity, pending }: Draft): number {
  // The most tokens that may be ahead of a paced call, for its delay to be one that the caller accepts.
  const queue = limit.traits.paces ? (maxDelayMs * limit.limit) / limit.perMs : Number.POSITIVE_INFINITY;
  const waitAsOf = (time: number): number => {
    const part = warmth(counter, limit, time);
    const excess = counter.used + pending - Math.min(limit.capacity * part - cost, queue * part);
    return excess > 0 ? arithmetic.timeToFree(counter, limit, now, Math.min(excess, counter.used), time) : 0;
  };
  let late = waitAsOf(now);
  for (let early = 0; capacity < limit.capacity && late - early > Math.max(1, late * WAIT_PRECISION); ) {
    const middle = (early + late) / 2;
    if (waitAsOf(now + middle) <= middle) late = middle;
    else early = middle;
  }
  return late;
}

/** Whether a step fits, and its wait. It charges nothing; `commit` does, and fills in the rest of the verdict. */
export function judge(s: Step, draft: Draft, clock: number): Verdict {
  const { limit, operation, cost } = s;
  const { counter, arithmetic, now } = draft;
  const used = counter.used + draft.pending;
  let fits = true;
  let waitMs = 0;
  if (operation === DRAW) {
    const v = verdict(true, 0, 0, 0, clock, false);
    v.drawn = Math.max(0, Math.min(cost, Math.floor(draft.capacity - used - s.reserve + EPSILON)));
    return v;
  }
  if (operation < DRAW) {
    const excess = used + cost - draft.capacity;
    if (limit.capacity === 0 || draft.pending + cost > limit.capacity) {
      fits = false;
      waitMs = Number.POSITIVE_INFINITY;
    } else {
      // An unused key takes any cost within its full capacity, or a large call could never warm it.
      fits = excess <= EPSILON || counter.used === 0;
      if (fits && limit.traits.paces) {
        waitMs = arithmetic.timeToFree(counter, limit, now, used);
        fits = waitMs <= s.maxDelayMs + EPSILON_MS;
      }
      if (!fits) waitMs = timeToFit(s, draft);
    }
    // A step that does not fit counts too, so that the request's last step on this key tells the wait for them all.
    if (fits || !limit.shadow) draft.pending += cost;
  }
  return verdict(fits, 0, waitMs, 0, clock, false);
}
