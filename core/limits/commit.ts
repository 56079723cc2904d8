import { isPastPeriod, noteTerms, retentionMs } from './algorithms/quota.js';
import { postdateMs, warmth } from './counter.js';
import { type CounterTable, type Draft, EPSILON } from './draft.js';
import { marksPassed } from './marks.js';
import { BACKDATE, CHARGE, DRAW, PEEK, RAISE, SETTLE, type Step, type Verdict } from './step.js';

/** What a step of a request that passes takes from its key, or if negative gives back. */
function amountOf({ limit, operation, cost, ageMs }: Step, v: Verdict, { counter, now }: Draft): number {
  if (!v.fits || operation === PEEK) return 0;
  if (operation !== RAISE) return operation === DRAW ? v.drawn : cost;
  return limit.calendar && isPastPeriod(counter, now - ageMs) ? 0 : Math.max(0, cost - counter.used);
}

/** The time that a step which is not backdated is charged at. A quota's settlement belongs to its call's period. */
function timeOf({ limit, operation, chargedAt }: Step, now: number): number {
  if (operation === DRAW) return now + postdateMs(limit);
  return operation === SETTLE && limit.calendar && chargedAt > 0 ? Math.min(chargedAt, now) : now;
}

function change(s: Step, draft: Draft, amount: number): void {
  const { counter, arithmetic, now } = draft;
  const { limit, ageMs } = s;
  const usedBefore = counter.used;
  const past = s.operation >= BACKDATE;
  if (amount < 0 && past) {
    arithmetic.release(counter, limit, now, -amount, now - ageMs);
  } else if (amount < 0) {
    // A charge that is older than the counter, such as one from before a reset, cannot be refunded from it.
    if (s.chargedAt >= counter.since || limit.calendar) arithmetic.refund(counter, limit, now, -amount, s.chargedAt);
  } else {
    const time = past ? now - ageMs : timeOf(s, now);
    if (past || time < counter.at) arithmetic.backdate(counter, limit, now, amount, time);
    else arithmetic.charge(counter, limit, time, amount);
  }
  if (past && counter.used > usedBefore) {
    counter.since = Math.min(counter.since, now - ageMs);
    draft.capacity = limit.capacity * warmth(counter, limit, now);
  }
}

/** Finds the marks that a quota's usage has passed. True if they now count as told. */
function notify({ limit, operation }: Step, { counter }: Draft, v: Verdict): boolean {
  if (limit.marks.length === 0 || limit.limit === 0 || counter.used / limit.limit <= counter.peak) return false;
  v.crossed = marksPassed(limit, counter.peak, counter.used);
  // A level that is restored was told of when it was first reached.
  if (operation !== CHARGE && operation !== RAISE) return false;
  counter.peak = counter.used / limit.limit;
  return true;
}

function keepMsOf({ limit }: Step, { counter, arithmetic, now }: Draft, v: Verdict): number {
  if (limit.calendar) return arithmetic.timeToFree(counter, limit, now, 0) + retentionMs(limit);
  return Math.max(v.resetMs, limit.warmUpMs > 0 ? limit.perMs + limit.warmUpMs : 0);
}

/** Charges a judged step if its request `passes`, and completes its verdict. */
export function commit(table: CounterTable, s: Step, draft: Draft, v: Verdict, passes: boolean): void {
  const { counter, arithmetic, now } = draft;
  const { limit } = s;
  const amount = passes ? amountOf(s, v, draft) : 0;
  if (amount !== 0) change(s, draft, amount);
  if (limit.calendar && amount > 0 && s.operation === CHARGE) noteTerms(counter, limit);
  const told = notify(s, draft, v);
  const left = Math.floor(draft.capacity - counter.used + EPSILON);
  v.remaining = Math.max(0, left);
  v.excess = v.remaining - left + Math.floor(draft.capacity + EPSILON) - limit.capacity;
  v.resetMs = counter.used > 0 ? arithmetic.timeToFree(counter, limit, now, counter.used) : 0;
  if (amount !== 0 || told) {
    // Where limits vary, a smaller burst is another plan's and no cut: the usage stays.
    counter.withinBurst = limit.traits.bucket && !limit.varies && counter.used <= limit.capacity + EPSILON;
    table.set(draft.id, counter, now, keepMsOf(s, draft, v), counter.used / Math.max(1, limit.capacity));
  } else if (!v.fits) {
    table.pin(draft.id, now, now + v.resetMs);
  }
}
