import { type Arithmetic, type Counter, warmth } from '../counter.js';
import type { Limit } from '../limit.js';

/** The mean warmth from one time to another, of which the key may spend the last part warm. */
function pace(counter: Counter, limit: Limit, from: number, to: number): number {
  const first = warmth(counter, limit, from);
  if (first === 1 || to === from) return first;
  const warming = Math.min(1, (counter.since + limit.warmUpMs - from) / (to - from));
  return (warming * (first + warmth(counter, limit, to))) / 2 + (1 - warming);
}

/** Token and leaky buckets: usage drains at an even rate. They differ only in the delay that a call is told. */
export const bucket: Arithmetic = {
  adopt(counter: Counter): void {
    counter.mark = counter.at;
    counter.entries = undefined;
    counter.head = 0;
  },

  advance(counter: Counter, limit: Limit, now: number): void {
    // A bucket is at worst empty under its new size, and refills from there at once.
    if (counter.withinBurst && limit.capacity > 0) counter.used = Math.min(counter.used, limit.capacity);
    counter.used -= ((now - counter.at) * limit.limit * pace(counter, limit, counter.at, now)) / limit.perMs;
    counter.at = now;
    if (counter.used <= 0) {
      counter.used = 0;
      counter.mark = now;
    }
  },

  timeToFree(counter: Counter, limit: Limit, now: number, tokens: number, until: number = now): number {
    if (limit.limit === 0) return limit.perMs;
    return (tokens * limit.perMs) / (limit.limit * pace(counter, limit, now, until));
  },

  charge(counter: Counter, _limit: Limit, _now: number, cost: number): void {
    counter.used += cost;
  },

  backdate(counter: Counter, limit: Limit, _now: number, tokens: number, time: number): void {
    // Since `mark`, all of the refill has gone to other usage.
    const left = tokens - (Math.max(0, counter.mark - time) * limit.limit) / limit.perMs;
    if (left <= 0 || counter.used >= limit.capacity) return;
    if (counter.used === 0) counter.mark = time;
    // It makes no debt, which would keep a key refused long after the outage.
    counter.used = Math.min(limit.capacity, counter.used + left);
  },

  refund(counter: Counter, _limit: Limit, _now: number, tokens: number, chargedAt: number): void {
    if (chargedAt >= counter.mark) counter.used = Math.max(0, counter.used - tokens);
    if (counter.used === 0) counter.mark = counter.at;
  },
};
