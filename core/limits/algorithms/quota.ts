import { type Calendar, SCHEDULES_A_KIND } from '../calendar.js';
import type { Arithmetic, Counter, Rate, Traits } from '../counter.js';

/** A quota counter's `entries`. They are replaced whole, since a draft shares its array with the table. */
type Period = [start: number, end: number, previous: number, schedule: number, limit: number, previousLimit: number];

const START = 0;
const END = 1;
const PREVIOUS = 2;
const SCHEDULE = 3;
const LIMIT = 4;
/** A change of the clocks makes no period longer by more than this. */
const CLOCK_CHANGE_MS = 7_200_000;

const periodOf = (counter: Counter): Period => counter.entries as Period;

/** A call that names no anchor goes by the one that the key's period began with. */
function keepsAnchor(stored: number, { schedule }: Calendar): boolean {
  return stored > schedule && stored - (stored % SCHEDULES_A_KIND) === schedule;
}

/** Adds tokens, or if negative takes them, in the period of `time`. Earlier than the last, nothing is kept. */
function add(counter: Counter, limit: Rate, tokens: number, time: number): void {
  const period = periodOf(counter);
  if (time >= period[START]) {
    counter.used = Math.max(0, counter.used + tokens);
    if (tokens > 0) counter.at = Math.max(counter.at, time);
  } else if (time >= period[START] - limit.perMs - CLOCK_CHANGE_MS) {
    counter.entries = period.with(PREVIOUS, Math.max(0, period[PREVIOUS] + tokens));
  }
}

/** Calendar quotas: all usage ends with the period, and its total is kept through the next one. */
const quota: Arithmetic = {
  name: 'quota',

  adopt(counter: Counter): void {
    counter.used = Math.ceil(counter.used);
  },

  advance(counter: Counter, limit: Rate, now: number): void {
    const calendar = limit.calendar!;
    const stored = counter.entries as Period | undefined;
    const running = stored !== undefined && now < stored[END];
    if (running && (now < stored[START] || keepsAnchor(stored[SCHEDULE], calendar))) return;
    const [, start, end] = calendar.around(now);
    if (stored?.[END] === end) return;
    const { schedule } = calendar;
    if (stored === undefined) {
      if (counter.at < start) counter.used = 0;
      counter.entries = [start, end, 0, schedule, limit.limit, limit.limit];
    } else if (running && Math.max(counter.at, stored[START]) >= start) {
      // The anchor or the rule has changed. The stored period began or was charged in the new one, so they are one.
      counter.entries = [start, end, stored[PREVIOUS], schedule, ...stored.slice(LIMIT)];
    } else {
      const previous = stored[END] >= start ? counter.used : 0;
      counter.entries = [
        running ? start : Math.max(start, stored[END]),
        end,
        previous,
        schedule,
        stored[LIMIT],
        stored[LIMIT],
      ];
      counter.used = 0;
      counter.peak = 0;
    }
  },

  timeToFree(counter: Counter, _limit: Rate, now: number): number {
    return periodOf(counter)[END] - now;
  },

  charge(counter: Counter, limit: Rate, time: number, cost: number): void {
    add(counter, limit, cost, time);
  },

  backdate(counter: Counter, limit: Rate, _now: number, tokens: number, time: number): void {
    // A write-back gives only the period of its charges, so a refund from any time in that is in order.
    counter.since = Math.min(counter.since, periodOf(counter)[START]);
    add(counter, limit, tokens, time);
  },

  refund(counter: Counter, limit: Rate, _now: number, tokens: number, chargedAt: number): void {
    if (chargedAt >= counter.since || chargedAt < periodOf(counter)[START]) add(counter, limit, -tokens, chargedAt);
  },

  release(counter: Counter, limit: Rate, now: number, tokens: number, time: number): void {
    // More than was used is a reset, after which no earlier charge can be refunded.
    if (tokens > counter.used && time >= periodOf(counter)[START]) counter.since = now;
    add(counter, limit, -tokens, time);
  },
};

export const calendarQuota: Traits = {
  number: 5,
  arithmetic: quota,
  bucket: false,
  paces: false,
  leasable: false,
  postdates: false,
  aligned: true,
  slots: 1,
  paged: false,
  mostPerPeriod: ({ limit }) => limit,
};

/** Whether `time` is before the counter's period. */
export function isPastPeriod(counter: Counter, time: number): boolean {
  return time < periodOf(counter)[START];
}

/** Keeps the limit and anchor that a call was admitted under, for those who read the counter without them. */
export function noteTerms(counter: Counter, { limit, calendar }: Rate): void {
  const period = periodOf(counter);
  const schedule = keepsAnchor(period[SCHEDULE], calendar!) ? period[SCHEDULE] : calendar!.schedule;
  if (period[LIMIT] !== limit || period[SCHEDULE] !== schedule)
    counter.entries = period.with(LIMIT, limit).with(SCHEDULE, schedule);
}

/** How long a counter is kept after its period's end, so that the period can still be billed. */
export function retentionMs({ perMs }: Rate): number {
  return perMs + CLOCK_CHANGE_MS;
}

export interface PeriodUsage {
  readonly start: number;
  readonly end: number;
  readonly used: number;
  /** What its last admitted call had. */
  readonly limit: number;
}

export function hasPreviousUsage(counter: Counter): boolean {
  return counter.algorithm === calendarQuota && periodOf(counter)[PREVIOUS] > 0;
}

/**
 * A quota counter's usage in the period of `time` or the one before, by its own anchor. Undefined if the counter has
 * since moved on so far that it no longer knows.
 */
export function periodUsage(stored: Counter, limit: Rate, time: number, previous: boolean): PeriodUsage | undefined {
  const { calendar } = limit;
  const schedule = periodOf(stored)[SCHEDULE];
  const own = keepsAnchor(schedule, calendar!) ? calendar!.on(schedule) : calendar!;
  const counter = { ...stored };
  quota.advance(counter, own === calendar ? limit : { ...limit, calendar: own }, time);
  const [start, end, previousUsed, , lastLimit, previousLimit] = periodOf(counter);
  const movedOn = time < start;
  if (previous && movedOn) return undefined;
  if (!previous && !movedOn) return { start, end, used: counter.used, limit: lastLimit };
  const [before, startOfOwn] = own.around(Math.max(time, start));
  return { start: startOfOwn < start ? startOfOwn : before, end: start, used: previousUsed, limit: previousLimit };
}
