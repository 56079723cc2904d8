import type { GetHistoryRequest, GetHistoryResponse } from '../../../proto/gen/weir/v1/history.js';
import { call } from './api.js';
import { type Polled, usePoll } from './hooks.js';
import { type Range, timeOf } from './range.js';
import { KEYS, RULES } from './snapshot.js';

const HOUR_MS = 3_600_000;
/** What the live view looks back on. */
export const LAST_HOUR: Range = { sinceMs: -HOUR_MS, untilMs: 0 };
const POINTS = 150;
const EVENTS = 200;

export interface History extends GetHistoryResponse {
  readonly asked: Range;
}

export async function loadHistory(asked: Range, more: Partial<GetHistoryRequest> = {}): Promise<History> {
  const request = { ...asked, points: POINTS, rules: RULES, keys: KEYS, events: EVENTS, ...more };
  return { ...(await call('getHistory', request)), asked };
}

/** A long range costs more to read, and changes less. */
export function refreshMs({ sinceMs, untilMs }: Range): number {
  const now = Date.now();
  return timeOf(untilMs, now) - timeOf(sinceMs, now) > 2 * HOUR_MS ? 30_000 : 5000;
}

/** Never gives one range's figures for another's. */
export function useHistory(range: Range, turn: number): Polled<History> {
  const { value, ...rest } = usePoll(() => loadHistory(range), JSON.stringify([range, turn]), refreshMs(range));
  const fits = value?.asked.sinceMs === range.sinceMs && value.asked.untilMs === range.untilMs;
  return fits ? { ...rest, value } : rest;
}
