import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import { rowOf, sharesOf } from '../stats/counts.js';
import { keyCounts } from '../stats/key-counts.js';
import { type Event, EventList } from './event-list.js';
import { HeavyKeys } from './heavy-keys.js';
import {
  DAY_MS,
  EVENTS,
  HOUR_COUNTS,
  HOUR_KEYS,
  HOUR_MS,
  MINUTE_COUNTS,
  MINUTE_KEYS,
  MINUTE_MS,
  startOf,
} from './records.js';
import { RuleCounts } from './rule-counts.js';
import type { HistoryWriter } from './writer.js';

/** A recent minute's keys are cut back when they reach this, which is rare enough to cost little. */
const MOST_KEY_BYTES: number = 1024 * 1024;
const MOST_LATE_KEY_BYTES: number = 4 * MINUTE_KEYS.bytes;
const MOST_EVENTS = 5000;

/** Gathers what a node sees between two writes. */
export class Recorder {
  /** By the minute's start. */
  private readonly minutes = new Map<number, { counts: RuleCounts; keys: HeavyKeys }>();
  /** By the hour's start. */
  private readonly hours = new Map<number, EventList>();

  usage(usage: Usage, now: number): void {
    const { rule, allowed, refused, spanMs = 0 } = usage;
    if (allowed + refused === 0) return;
    const [row, estimates] = [rowOf(usage), keyCounts(usage)];
    // Each minute that a report covers costs a pass over its keys.
    const times = { ageMs: usage.ageMs, spanMs: Math.min(spanMs, HOUR_MS) };
    for (const { step, of } of sharesOf(times, now, MINUTE_MS, now - DAY_MS)) {
      const start = step * MINUTE_MS;
      if (!this.minutes.has(start)) this.minutes.set(start, { counts: new RuleCounts(), keys: new HeavyKeys() });
      const { counts, keys } = this.minutes.get(start)!;
      if (of(allowed) + of(refused) > 0) counts.add(rule, row.map(of));
      for (const each of estimates) {
        keys.add(rule, each.key, of(each.allowed), of(each.refused), of(each.shadowed), of(each.variance));
      }
      const most = now - start < 2 * MINUTE_MS ? MOST_KEY_BYTES : MOST_LATE_KEY_BYTES;
      if (keys.bytes > most) keys.trim(Math.min(most / 4, 2 * HOUR_KEYS.bytes));
    }
  }

  event(event: Event): void {
    const start = startOf(EVENTS, event.atMs);
    const list = this.hours.get(start) ?? new EventList();
    this.hours.set(start, list);
    list.add(event);
    if (list.events.size > MOST_EVENTS) list.trim(EVENTS.bytes);
  }

  /** Hands over all that it has gathered. */
  drainTo(writer: HistoryWriter): void {
    for (const [start, { counts, keys }] of this.minutes) {
      keys.trim(HOUR_KEYS.bytes);
      const [savedCounts, savedKeys] = [counts.save(), keys.save()];
      for (const kind of [MINUTE_COUNTS, HOUR_COUNTS]) writer.add(kind, start, savedCounts);
      if (savedKeys.length > 0) for (const kind of [MINUTE_KEYS, HOUR_KEYS]) writer.add(kind, start, savedKeys);
    }
    for (const [start, list] of this.hours) writer.add(EVENTS, start, list.save());
    this.minutes.clear();
    this.hours.clear();
  }
}
