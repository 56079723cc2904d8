import { type Arithmetic, type Counter, type Rate, type Traits, warmth } from '../counter.js';

/** The mean of `warmth` between two times. It grows evenly until the warm-up ends, and is 1 from then on. */
function pace(counter: Counter, limit: Rate, from: number, to: number): number {
  const first = warmth(counter, limit, from);
  if (first === 1 || to === from) return first;
  const warming = Math.min(1, (counter.since + limit.warmUpMs - from) / (to - from));
  return (warming * (first + warmth(counter, limit, to))) / 2 + (1 - warming);
}

/** Token and leaky buckets: usage drains at an even rate. They differ only in the delay that a call is told. */
const bucket: Arithmetic = {
  name: 'bucket',

  adopt(counter: Counter): void {
    counter.fullAt = counter.at;
  },

  advance(counter: Counter, limit: Rate, now: number): void {
    // A cut in the burst leaves the bucket empty, not in debt.
    if (counter.withinBurst && limit.capacity > 0) counter.used = Math.min(counter.used, limit.capacity);
    counter.used -= ((now - counter.at) * limit.limit * pace(counter, limit, counter.at, now)) / limit.perMs;
    counter.at = now;
    if (counter.used <= 0) {
      counter.used = 0;
      counter.fullAt = now;
    }
  },

  timeToFree(counter: Counter, limit: Rate, now: number, tokens: number, until: number = now): number {
    if (limit.limit === 0) return limit.perMs;
    return (tokens * limit.perMs) / (limit.limit * pace(counter, limit, now, until));
  },

  charge(counter: Counter, _limit: Rate, _now: number, cost: number): void {
    counter.used += cost;
  },

  backdate(counter: Counter, limit: Rate, _now: number, tokens: number, time: number): void {
    // The charge could drain only until `fullAt`. From then on, all of the refill has gone to other usage.
    const left = tokens - (Math.max(0, counter.fullAt - time) * limit.limit) / limit.perMs;
    if (left <= 0 || counter.used >= limit.capacity) return;
    if (counter.used === 0) counter.fullAt = time;
    // A late charge stops at the capacity. A debt would keep the key refused long after the outage that made it late.
    counter.used = Math.min(limit.capacity, counter.used + left);
  },

  refund(counter: Counter, limit: Rate, now: number, tokens: number, chargedAt: number): void {
    bucket.release(counter, limit, now, chargedAt >= counter.fullAt ? tokens : 0, chargedAt);
  },

  release(counter: Counter, _limit: Rate, _now: number, tokens: number): void {
    counter.used = Math.max(0, counter.used - tokens);
    if (counter.used === 0) counter.fullAt = counter.at;
  },
};

export const tokenBucket: Traits = {
  number: 0,
  arithmetic: bucket,
  bucket: true,
  paces: false,
  leasable: true,
  postdates: false,
  aligned: false,
  slots: 1,
  paged: false,
  mostPerPeriod: ({ limit, capacity }) => capacity + limit,
};

export const leakyBucket: Traits = {
  ...tokenBucket,
  number: 1,
  paces: true,
  leasable: false,
  mostPerPeriod({ limit, capacity, warmUpMs }: Rate): number {
    // Calls that were given long delays while the key was cold may go in the same period as later ones.
    if (warmUpMs > 0) return limit + 2 * capacity;
    // A call goes whole when its delay ends, and the last one in a period may cost the whole burst.
    return Math.max(0, limit - 1 + capacity);
  },
};
