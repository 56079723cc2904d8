// The periods of a rule with `resets`. Days are counted from the Unix epoch, on the wall calendar of a time zone.
import { tzOffset } from '@date-fns/tz/tzOffset';
import { quote } from '../error.js';
import { invalid } from '../input.js';

export const RESETS = ['daily', 'weekly', 'monthly', 'yearly'] as const;
export type Resets = (typeof RESETS)[number];

export const PERIOD_NAMES: Record<Resets, string> = { daily: 'day', weekly: 'week', monthly: 'month', yearly: 'year' };

const DAY_MS = 86_400_000;
const LONGEST_DAYS: Record<Resets, number> = { daily: 1, weekly: 7, monthly: 31, yearly: 366 };
/** With no anchor, periods start as this date does: on a Monday, on the 1st, and in January. */
const NO_ANCHOR = '2024-01-01';
/** See `Calendar.schedule`. */
export const SCHEDULES_A_KIND = 10_000;

/** The start of the period before, the start and end of the present one, and the end of the next. */
export type Boundaries = readonly [number, number, number, number];

/** Asking `Intl` takes 50 µs, and a rule's zone is checked again for each of its overrides. */
const knownZones = new Set<string>();

export function isTimeZone(name: string): boolean {
  try {
    if (!knownZones.has(name)) new Intl.DateTimeFormat('en', { timeZone: name });
    knownZones.add(name);
    return true;
  } catch {
    return false;
  }
}

export function isAnchor(text: unknown): text is string {
  const date = typeof text === 'string' && /^(\d{4})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])$/.exec(text);
  if (!date) return false;
  // Day 0 of the next month is the last of this one.
  return Number(date[3]) <= 28 || Date.parse(text) <= Date.UTC(Number(date[1]), Number(date[2]), 0);
}

export function checkAnchor(text: unknown): void {
  if (!isAnchor(text)) throw invalid(`anchor must be a date such as "2026-03-31", not ${quote(text)}`);
}

export function longestPeriodMs(resets: Resets): number {
  return LONGEST_DAYS[resets] * DAY_MS;
}

export class Calendar {
  private cached: Boundaries = [0, 0, 0, 0];

  /**
   * `schedule` stands for the kind of period and its anchor in stored counters: the kind's number times
   * `SCHEDULES_A_KIND`, plus a number for the anchor, which is 0 if there is none.
   */
  constructor(
    readonly resets: Resets,
    readonly timeZone: string,
    readonly schedule: number,
  ) {}

  /** The same periods, from the billing day that a stored `schedule` holds. */
  on(schedule: number): Calendar {
    const sameKind = Math.floor(schedule / SCHEDULES_A_KIND) === RESETS.indexOf(this.resets);
    return sameKind ? shared(this.resets, this.timeZone, schedule) : this;
  }

  around(time: number): Boundaries {
    if (time >= this.cached[1] && time < this.cached[2]) return this.cached;
    let index = this.indexNear(time);
    while (this.startOf(index) > time) index--;
    while (this.startOf(index + 1) <= time) index++;
    this.cached = [this.startOf(index - 1), this.startOf(index), this.startOf(index + 1), this.startOf(index + 2)];
    return this.cached;
  }

  private indexNear(time: number): number {
    const date = new Date(time);
    const months = date.getUTCFullYear() * 12 + date.getUTCMonth();
    const days = Math.floor(time / DAY_MS);
    return { daily: days, weekly: Math.floor(days / 7), monthly: months, yearly: date.getUTCFullYear() }[this.resets];
  }

  private startOf(index: number): number {
    const anchor = this.schedule % SCHEDULES_A_KIND || anchorNumber(this.resets, NO_ANCHOR);
    if (this.resets === 'daily') return this.firstMomentOf(index);
    if (this.resets === 'weekly') return this.firstMomentOf(7 * index + anchor - 1);
    const month = this.resets === 'monthly' ? index : 12 * index + Math.floor(anchor / 100);
    const year = Math.floor(month / 12);
    // The 31st falls on a short month's last day, which is day 0 of the next.
    const date = Math.min(Date.UTC(year, month % 12, anchor % 100), Date.UTC(year, (month % 12) + 1, 0));
    return this.firstMomentOf(date / DAY_MS);
  }

  /** When the clocks change, a day may have no midnight, or two. */
  private firstMomentOf(day: number): number {
    const midnight = day * DAY_MS;
    const offsetAt = (time: number): number => Math.round(tzOffset(this.timeZone, new Date(time)) * 60_000);
    const candidates = [midnight - DAY_MS, midnight + DAY_MS].map((time) => midnight - offsetAt(time));
    return Math.min(...candidates.filter((time) => time + offsetAt(time) >= midnight));
  }
}

/** The part of a date that a kind of period starts by. A week's counts from the epoch's weekday, and from 1. */
function anchorNumber(resets: Resets, anchor: string): number {
  const date = new Date(anchor);
  const weekday = ((date.getUTCDay() + 3) % 7) + 1;
  return {
    daily: 0,
    weekly: weekday,
    monthly: date.getUTCDate(),
    yearly: 100 * date.getUTCMonth() + date.getUTCDate(),
  }[resets];
}

/** It stays small: a zone has only 400 schedules. */
const calendars = new Map<string, Calendar>();

function shared(resets: Resets, timeZone: string, schedule: number): Calendar {
  const id = `${schedule} ${timeZone}`;
  if (!calendars.has(id)) calendars.set(id, new Calendar(resets, timeZone, schedule));
  return calendars.get(id)!;
}

/** Equal calendars are one object. */
export function calendarOf(resets: Resets, timeZone: string = 'UTC', anchor?: string): Calendar {
  const schedule = RESETS.indexOf(resets) * SCHEDULES_A_KIND + (anchor ? anchorNumber(resets, anchor) : 0);
  return shared(resets, timeZone, schedule);
}
