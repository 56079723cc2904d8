import type { Limit } from '../limit.js';
import { type Arithmetic, type Counter, warmth } from './counter.js';

/** Token and leaky buckets: usage drains at an even rate. They differ only in the delay that a call is told. */
export const bucket: Arithmetic = {
  adopt(counter: Counter): void {
    counter.mark = counter.at;
    counter.entries = undefined;
    counter.head = 0;
  },

  advance(counter: Counter, limit: Limit, now: number): void {
    const pace = (warmth(counter, limit, counter.at) + warmth(counter, limit, now)) / 2;
    counter.used -= ((now - counter.at) * limit.limit * pace) / limit.perMs;
    counter.at = now;
    if (counter.used <= 0) {
      counter.used = 0;
      counter.mark = now;
    }
  },

  timeToFree(counter: Counter, limit: Limit, now: number, tokens: number): number {
    if (limit.limit === 0) return limit.perMs;
    return (tokens * limit.perMs) / (limit.limit * warmth(counter, limit, now));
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
