import { quote } from '../../core/error.js';
import { parseDuration } from '../../core/text/duration.js';

const DAY = /^(today|yesterday|(\d{4})[-/](\d\d?)[-/](\d\d?))(?:(?:t|,? +(?:at +)?)(.+))?$/;
const CLOCK = /^(\d\d?)(?::(\d\d)(?::(\d\d(?:\.\d+)?))?)? *(am|pm)? *(z|utc|gmt|([+-])(\d\d):?(\d\d)?)?$/;

interface TimeOfDay {
  readonly fields: [hours: number, minutes: number, seconds: number];
  /** East of UTC. Undefined for local time. */
  readonly offsetMs: number | undefined;
}

function timeOfDay(text: string): TimeOfDay | undefined {
  const [, hour, minute, second = 0, half, zone, sign, zoneHours = 0, zoneMinutes = 0] = CLOCK.exec(text) ?? [];
  // A bare number could mean anything.
  if (hour === undefined || (minute === undefined && half === undefined)) return undefined;
  if (+hour > (half ? 12 : 23) || +(minute ?? 0) > 59 || +second >= 60) return undefined;
  const hours = half ? (+hour % 12) + (half === 'pm' ? 12 : 0) : +hour;
  const offsetMs = (sign === '-' ? -1 : 1) * (60 * +zoneHours + +zoneMinutes) * 60_000;
  return { fields: [hours, +(minute ?? 0), +second], offsetMs: zone ? offsetMs : undefined };
}

function onDate(year: number, month: number, day: number, { fields, offsetMs }: TimeOfDay): number {
  if (offsetMs === undefined) return new Date(year, month, day, ...fields).getTime();
  return Date.UTC(year, month, day, ...fields) - offsetMs;
}

/** On the day that is `days` after that of `time`. */
function onDayOf(time: number, days: number, clock: TimeOfDay): number {
  const offsetMs = clock.offsetMs ?? -60_000 * new Date(time).getTimezoneOffset();
  const date = new Date(time + offsetMs);
  return onDate(date.getUTCFullYear(), date.getUTCMonth(), date.getUTCDate() + days, clock);
}

function moment(text: string, now: number, after: number | undefined): number | undefined {
  if (/^\d{10}$/.test(text)) return 1000 * +text;
  if (/^\d{13}$/.test(text)) return +text;
  const alone = timeOfDay(text);
  if (alone && after !== undefined) return [0, 1].map((days) => onDayOf(after, days, alone)).find((at) => at > after);
  if (alone) return [0, -1].map((days) => onDayOf(now, days, alone)).find((at) => at <= now);
  const [, word, year, month = 0, day = 0, rest = '0:00'] = DAY.exec(text) ?? [];
  const clock = timeOfDay(rest);
  if (word === undefined || clock === undefined) return undefined;
  if (year === undefined) return onDayOf(now, word === 'today' ? 0 : -1, clock);
  const exists = new Date(Date.UTC(+year, +month - 1, +day)).getUTCMonth() === +month - 1;
  return exists ? Math.max(1, onDate(+year, +month - 1, +day, clock)) : undefined;
}

/**
 * A time as GetHistory takes it: ms since 1970, or at most 0 for so long before the node's now. It is local unless it
 * names a zone. A time of day alone is the first one `after` that moment, if there is one, and otherwise the latest.
 */
export function parseTime(given: string, flag: string, now: number, after?: number): number {
  const text = given.trim().toLowerCase();
  if (text === 'now') return 0;
  const agoMs = parseDuration(text.replace(/^(now *)?- *| +ago$/g, ''));
  const time = Number.isNaN(agoMs) ? moment(text, now, after) : -agoMs;
  if (time !== undefined) return time;
  throw new Error(`${flag} takes a time such as 1h, 14:05, "yesterday 9am" or 2026-03-31T14:05Z, not ${quote(given)}`);
}

/** In local time, as `parseTime` reads it. */
export function localTime(ms: number, unit: 'minute' | 'second'): string {
  const shifted = new Date(ms - 60_000 * new Date(ms).getTimezoneOffset());
  return shifted
    .toISOString()
    .slice(0, unit === 'minute' ? 16 : 19)
    .replace('T', ' ');
}
