import { quote } from '../../core/error.js';
import { checkKey, checkLength, invalid } from '../../core/input.js';
import type { GetHistoryRequest } from '../../proto/gen/weir/v1/history.js';
import { EVENT_KINDS } from './event-list.js';
import {
  HOUR_COUNTS,
  HOUR_MS,
  MINUTE_COUNTS,
  MINUTE_MS,
  MINUTES_KEPT_MS,
  type RecordKind,
  startOf,
} from './records.js';

/** Steps that a chart's axis can show, in minutes. */
const ROUND_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440];

export interface Range {
  readonly sinceMs: number;
  readonly untilMs: number;
  readonly stepMs: number;
  /** The records that the series are made from. */
  readonly counts: RecordKind;
}

/** Where a page of events begins: at this time, after so many of the events that have it. */
export interface Cursor {
  readonly atMs: number;
  readonly skip: number;
}

export const tokenOf = ({ atMs, skip }: Cursor): string => `${atMs}.${skip}`;

export function cursorOf(token: string): Cursor | undefined {
  if (token === '') return undefined;
  const [, atMs, skip] = /^(\d{1,15})\.(\d{1,9})$/.exec(token) ?? [];
  if (atMs === undefined) throw invalid('page_token is not one that GetHistory gave');
  return { atMs: Number(atMs), skip: Number(skip) };
}

/** Checks a request, and gives it with its defaults and with absolute times. */
export function resolve(request: GetHistoryRequest, now: number): GetHistoryRequest {
  const count = (name: 'points' | 'rules' | 'keys' | 'events', usual: number, most: number): number => {
    const value = request[name];
    if (Number.isInteger(value) && value >= 0 && value <= most) return value || usual;
    throw invalid(`${name} must be a whole number up to ${most}, not ${value}`);
  };
  const time = (value: number, name: string, usual: number): number => {
    if (!Number.isFinite(value)) throw invalid(`${name} must be a time in ms, not ${value}`);
    return value < 0 ? now + value : value || usual;
  };
  checkKey(request.rule, 'rule');
  checkKey(request.search, 'search');
  checkLength(request.kinds.length, 'kinds', EVENT_KINDS.length);
  for (const kind of request.kinds) {
    if (!EVENT_KINDS.some((each) => each === kind))
      throw invalid(`a kind must be one of ${EVENT_KINDS.join(', ')}, not ${quote(kind)}`);
  }
  cursorOf(request.pageToken);
  const untilMs = time(request.untilMs, 'until_ms', now);
  const sinceMs = time(request.sinceMs, 'since_ms', untilMs - HOUR_MS);
  if (sinceMs >= untilMs) throw invalid(`the range must begin before ${request.untilMs === 0 ? 'now' : 'it ends'}`);
  return {
    ...request,
    sinceMs,
    untilMs,
    points: count('points', 300, 1500),
    rules: count('rules', 50, 200),
    keys: count('keys', 20, 500),
    events: count('events', 100, 500),
  };
}

/** What can be answered of a resolved request. It has no length if none of that is kept. */
export function rangeOf(request: GetHistoryRequest, now: number, retentionMs: number): Range {
  const kept = (time: number): number => Math.min(now, Math.max(now - retentionMs, time));
  const [from, to] = [kept(request.sinceMs), kept(request.untilMs)];
  const counts = from > now - MINUTES_KEPT_MS ? MINUTE_COUNTS : HOUR_COUNTS;
  const sinceMs = startOf(counts, from);
  const untilMs = from < to ? Math.ceil(to / counts.stepMs) * counts.stepMs : sinceMs;
  const leastMs = Math.max(1, Math.ceil((untilMs - sinceMs) / request.points / counts.stepMs)) * counts.stepMs;
  const stepMs = ROUND_STEPS.map((minutes) => minutes * MINUTE_MS).find((ms) => ms >= leastMs) ?? leastMs;
  return { sinceMs, untilMs, stepMs, counts };
}
