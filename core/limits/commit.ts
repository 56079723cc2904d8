import { type Counter, postdateMs, warmth } from './counter.js';
import { type CounterTable, type Draft, EPSILON } from './draft.js';
import { BACKDATE, DRAW, PEEK, RAISE, type Step, type Verdict } from './step.js';

/** What a step of a request that passes takes from its key, or if negative gives back. */
function amountOf({ operation, cost }: Step, v: Verdict, { used }: Counter): number {
  if (!v.fits || operation === PEEK) return 0;
  if (operation === RAISE) return Math.max(0, cost - used);
  return operation === DRAW ? v.drawn : cost;
}

/** Charges a judged step if its request `passes`, and completes its verdict. */
export function commit(table: CounterTable, s: Step, draft: Draft, v: Verdict, passes: boolean): void {
  const { counter, arithmetic, now } = draft;
  const { limit, ageMs } = s;
  const amount = passes ? amountOf(s, v, counter) : 0;
  const usedBefore = counter.used;
  const past = s.operation >= BACKDATE;
  if (amount < 0 && past) arithmetic.release(counter, limit, now, -amount, now - ageMs);
  // A charge that is older than the counter, such as one from before a reset, cannot be refunded from it.
  else if (amount < 0 && s.chargedAt >= counter.since) arithmetic.refund(counter, limit, now, -amount, s.chargedAt);
  else if (amount > 0 && past) arithmetic.backdate(counter, limit, now, amount, now - ageMs);
  else if (amount > 0) {
    const time = s.operation === DRAW ? now + postdateMs(limit) : now;
    if (time >= counter.at) arithmetic.charge(counter, limit, time, amount);
    else arithmetic.backdate(counter, limit, now, amount, time);
  }
  if (past && counter.used > usedBefore) {
    counter.since = Math.min(counter.since, now - ageMs);
    draft.capacity = limit.capacity * warmth(counter, limit, now);
  }
  v.remaining = Math.max(0, Math.floor(draft.capacity - counter.used + EPSILON));
  v.resetMs = counter.used > 0 ? arithmetic.timeToFree(counter, limit, now, counter.used) : 0;
  if (amount !== 0) {
    counter.withinBurst = limit.traits.bucket && counter.used <= limit.capacity + EPSILON;
    const keepMs = Math.max(v.resetMs, limit.warmUpMs > 0 ? limit.perMs + limit.warmUpMs : 0);
    table.set(draft.id, counter, now, keepMs, counter.used / Math.max(1, limit.capacity));
  } else if (!v.fits) {
    table.pin(draft.id, now, now + v.resetMs);
  }
}
