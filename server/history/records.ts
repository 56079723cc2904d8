// The records of history: their names, sizes, lives and stored form.
import { randomBytes } from 'node:crypto';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { EventList } from './event-list.js';
import { HeavyKeys } from './heavy-keys.js';
import { RuleCounts } from './rule-counts.js';
import type { Summary } from './summary.js';

export const MINUTE_MS = 60_000;
export const HOUR_MS: number = 60 * MINUTE_MS;
export const DAY_MS: number = 24 * HOUR_MS;
export const LONGEST_RETENTION_MS: number = 31 * DAY_MS;
/** A little over a day, so that "the last day" is by the minute on a clock that is a little off too. */
export const MINUTES_KEPT_MS: number = DAY_MS + 5 * MINUTE_MS;

const FORMAT = 1;
/** The format's byte, and a revision that is new with each write. */
export const HEADER_BYTES = 9;
const KIB = 1024;

/** One record of a kind covers one step of time, for all nodes. */
export interface RecordKind {
  readonly name: string;
  readonly stepMs: number;
  /** From the end of its step, unless the retention is shorter. */
  readonly keepMs: number;
  /** How long a node holds on to what it could not store. */
  readonly waitMs: number;
  /** Before it is compressed. */
  readonly bytes: number;
  empty(): Summary;
}

const BY_MINUTE = { stepMs: MINUTE_MS, keepMs: MINUTES_KEPT_MS, waitMs: 3 * HOUR_MS };
const BY_HOUR = { stepMs: HOUR_MS, keepMs: LONGEST_RETENTION_MS, waitMs: DAY_MS };
const COUNTS = { bytes: 48 * KIB, empty: (): Summary => new RuleCounts() };
const KEYS = { empty: (): Summary => new HeavyKeys() };

export const MINUTE_COUNTS: RecordKind = { name: 'counts.1m', ...BY_MINUTE, ...COUNTS };
export const HOUR_COUNTS: RecordKind = { name: 'counts.1h', ...BY_HOUR, ...COUNTS };
export const MINUTE_KEYS: RecordKind = { name: 'keys.1m', ...BY_MINUTE, ...KEYS, bytes: 24 * KIB };
export const HOUR_KEYS: RecordKind = { name: 'keys.1h', ...BY_HOUR, ...KEYS, bytes: 48 * KIB };
export const EVENTS: RecordKind = { name: 'events.1h', ...BY_HOUR, bytes: 64 * KIB, empty: () => new EventList() };
export const KINDS: readonly RecordKind[] = [MINUTE_COUNTS, HOUR_COUNTS, MINUTE_KEYS, HOUR_KEYS, EVENTS];

export interface SummaryRecord<Saved = unknown> {
  /** The number of each node's last addition, the latest writer last. */
  readonly receipts: [node: string, sequence: number][];
  readonly summary: Saved;
}

export function startOf({ stepMs }: Pick<RecordKind, 'stepMs'>, time: number): number {
  return Math.floor(time / stepMs) * stepMs;
}

/** The start of each step that overlaps the time from `from` up to `to`. */
export function startsIn(kind: RecordKind, from: number, to: number): number[] {
  const starts: number[] = [];
  for (let start = startOf(kind, from); start < to && from < to; start += kind.stepMs) starts.push(start);
  return starts;
}

export function nameOf(kind: RecordKind, start: number): string {
  return `${kind.name}.${start / 1000}`;
}

export function expiryOf(kind: RecordKind, start: number, retentionMs: number): number {
  return retentionMs === 0 ? 0 : start + kind.stepMs + Math.min(kind.keepMs, retentionMs);
}

/** Undoes `nameOf`. */
export function parseName(name: string): { kind: RecordKind; start: number } | undefined {
  const [, lead, seconds] = /^(.*)\.(\d+)$/.exec(name) ?? [];
  const kind = KINDS.find((each) => each.name === lead);
  return kind && { kind, start: Number(seconds) * 1000 };
}

export function encode(record: unknown): Buffer {
  const body = deflateRawSync(JSON.stringify(record), { level: 3 });
  return Buffer.concat([Buffer.of(FORMAT), randomBytes(HEADER_BYTES - 1), body]);
}

/** The format of a value that a later version wrote, which must be left as it is. */
export function newerFormatOf(value: Buffer | undefined): string | undefined {
  return value && value[0]! > FORMAT ? `format ${value[0]}; this node reads format ${FORMAT}` : undefined;
}

/** Undefined if the value is missing, damaged or in a newer format. */
export function decode<T>(value: Buffer | undefined): T | undefined {
  if (value?.[0] !== FORMAT) return undefined;
  try {
    return JSON.parse(inflateRawSync(value.subarray(HEADER_BYTES)).toString());
  } catch {
    return undefined;
  }
}
