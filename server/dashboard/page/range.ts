// The time range that the page shows, as its URL states it: `?since=1h`, or `?since=TIME&until=TIME`.
import { parseDuration } from '../../../core/text/duration.js';

/** As `GetHistory` takes it: a negative time is so long before now, and an `untilMs` of 0 is now. */
export interface Range {
  readonly sinceMs: number;
  readonly untilMs: number;
}

const TIME = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?$/;

function parseTime(name: string, text: string): number {
  const ago = parseDuration(text.trim());
  if (ago > 0 && ago < Date.now()) return -ago;
  // A URL reads the + of a zone as a space.
  const [whole, day, time] = TIME.exec(text.toUpperCase().replace(/ (?=\d\d:\d\d$)/, '+')) ?? [];
  const ms = Date.parse(time ? whole! : `${day}T00:00`);
  // Date would read 30 February as a day in March.
  if (ms > 0 && new Date(day!).toISOString().startsWith(day!)) return ms;
  throw new Error(`${name} must be a duration such as 20m, or a time such as 2026-03-01T14:30Z, not "${text}"`);
}

/** Undefined for the live view. Throws if the query is bad. */
export function parseRange(query: string): Range | undefined {
  const given = new URLSearchParams(query);
  for (const name of given.keys()) {
    if (name !== 'since' && name !== 'until') throw new Error(`it takes since and until, not "${name}"`);
    if (given.getAll(name).length > 1) throw new Error(`${name} is given twice`);
  }
  const [since, until] = [given.get('since'), given.get('until')];
  if (since === null && until === null) return undefined;
  if (since === null) throw new Error('until needs since');
  const range = { sinceMs: parseTime('since', since), untilMs: until === null ? 0 : parseTime('until', until) };
  const now = Date.now();
  if (until !== null && timeOf(range.sinceMs, now) >= timeOf(range.untilMs, now)) {
    throw new Error('since must be before until');
  }
  return range;
}

/** One end of a range, in ms since 1970. */
export function timeOf(end: number, nowMs: number): number {
  return end > 0 ? end : nowMs + end;
}

/** The query for the whole minutes around two times. It is in UTC, so that it means the same to a colleague. */
export function queryOf(sinceMs: number, untilMs: number): string {
  const text = (minute: number): string => `${new Date(minute * 60_000).toISOString().slice(0, 16)}Z`;
  return `?since=${text(Math.floor(sinceMs / 60_000))}&until=${text(Math.ceil(untilMs / 60_000))}`;
}
