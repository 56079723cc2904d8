// The fields of a limit in the rules file, as plain data so that the SDK needs no schema library to read them.
// The type `LimitSpec`, the schema and the defaults of a compiled `Limit` are all made from this table.
import { isMapping } from '../input.js';
import { parseDuration } from '../text/duration.js';
import { parsePercent } from '../text/percent.js';
import { ALGORITHMS } from './algorithms/table.js';
import { isTimeZone, RESETS } from './calendar.js';
import { isPenalty, type PenaltySpec } from './penalty.js';

export type Field = {
  /** Shown by editors. */
  readonly description: string;
  /** The one kind of rule that may have this field. Left out, both may. */
  readonly only?: 'rate' | 'concurrency';
} & (
  | { readonly kind: 'count'; readonly least: number; readonly default?: number }
  | { readonly kind: 'duration'; readonly default?: string }
  | { readonly kind: 'zone' | 'percents' | 'shares' | 'penalty'; readonly default?: never }
  | { readonly kind: 'flag'; readonly default?: boolean }
  | { readonly kind: 'choice'; readonly of: readonly string[]; readonly default?: string }
);

/**
 * A field with a `default` appears in every `Limit` under its own name, or if it is a duration as milliseconds under
 * its name and `Ms`. The other fields depend on each other, and `compileLimit` combines them.
 */
const FIELDS = {
  limit: { kind: 'count', least: 0, only: 'rate', description: 'Tokens in each `per`. 0 refuses everything.' },
  per: { kind: 'duration', only: 'rate', description: 'The period, such as 250ms, 30s, 5m, 1h or 30d.' },
  resets: {
    kind: 'choice',
    of: RESETS,
    only: 'rate',
    description: 'In place of `per`: all usage ends with each day, week, month or year of the calendar.',
  },
  timeZone: { kind: 'zone', only: 'rate', description: 'For `resets`, such as Europe/Berlin. By default UTC.' },
  notifyAt: {
    kind: 'percents',
    only: 'rate',
    description: 'For `resets`: parts of the limit. The one decision that passes each has `crossed`.',
  },
  callerLimit: { kind: 'flag', default: false, description: 'A call may bring its own limit.' },
  burst: {
    kind: 'count',
    least: 1,
    only: 'rate',
    description: 'The size of a bucket; by default `limit`. Giving it makes a token bucket.',
  },
  algorithm: { kind: 'choice', of: ALGORITHMS, only: 'rate', description: 'By default sliding-window.' },
  mode: {
    kind: 'choice',
    of: ['leased', 'exact', 'optimistic'],
    only: 'rate',
    description:
      '`leased` lends tokens of busy keys to clients; with no algorithm it makes a token bucket. `exact` always asks the store. `optimistic` decides rare keys in the client too, and may admit 10% over the limit.',
  },
  onFailure: {
    kind: 'choice',
    of: ['local', 'allow', 'deny'],
    default: 'local',
    description: 'What a client does when it reaches no node.',
  },
  warmUp: {
    kind: 'duration',
    default: '0s',
    only: 'rate',
    description: 'An idle key starts at a third of the limit and reaches it in this time.',
  },
  lockout: {
    kind: 'penalty',
    only: 'rate',
    description: 'Shuts a key out once it is over its limit, such as { for: 1m, factor: 2, max: 1d }.',
  },
  priorities: {
    kind: 'shares',
    description:
      'Guaranteed shares of a contended key, the highest priority first, such as { paid: 90%, batch: 10% }. The last is the default.',
  },
  shadow: { kind: 'flag', default: false, description: 'Counts and reports, but never refuses.' },
  concurrency: {
    kind: 'count',
    least: 0,
    only: 'concurrency',
    description: 'Permits held at once by the whole fleet. Replaces `limit` and `per`.',
  },
  expiresAfter: {
    kind: 'duration',
    only: 'concurrency',
    description: 'A permit that is not renewed comes back after this. By default 10s.',
  },
} as const satisfies Record<string, Field>;

type Fields = typeof FIELDS;
export type FieldName = keyof Fields;
export const FIELD_LIST: readonly [FieldName, Field][] = Object.entries(FIELDS) as [FieldName, Field][];

type Written<F extends Field> = F extends { of: readonly (infer Choice)[] }
  ? Choice
  : {
      count: number;
      duration: string;
      flag: boolean;
      zone: string;
      percents: string[];
      shares: Record<string, string>;
      penalty: PenaltySpec;
      choice: never;
    }[F['kind']];

/** A limit as the rules file writes it: on a rate, with `limit` and `per`, or on `concurrency`. */
export type LimitSpec = { -readonly [Name in keyof Fields]?: Written<Fields[Name]> };

type SettingName<Name extends FieldName> = Fields[Name] extends { default: unknown }
  ? Fields[Name] extends { kind: 'duration' }
    ? `${Name}Ms`
    : Name
  : never;

/** The fields that have a default, as a `Limit` holds them. */
export type Settings = {
  readonly [Name in FieldName as SettingName<Name>]: Fields[Name] extends { kind: 'duration' }
    ? number
    : Written<Fields[Name]>;
};

/** Whether this version has such a field, and can read that value in it. */
export function isKnown(name: string, value: unknown): boolean {
  if (!Object.hasOwn(FIELDS, name)) return false;
  const field: Field = FIELDS[name as FieldName];
  switch (field.kind) {
    case 'count':
      return typeof value === 'number';
    case 'duration':
      return typeof value === 'string' && !Number.isNaN(parseDuration(value));
    case 'flag':
      return typeof value === 'boolean';
    case 'zone':
      return typeof value === 'string' && isTimeZone(value);
    case 'percents':
      return Array.isArray(value) && value.every((each) => parsePercent(each) > 0);
    case 'shares':
      return isMapping(value) && Object.values(value).every((each) => parsePercent(String(each)) >= 0);
    case 'penalty':
      return isPenalty(value);
    case 'choice':
      return field.of.includes(value as string);
  }
}

export function settingsOf(spec: LimitSpec): Settings {
  const settings: Record<string, unknown> = {};
  for (const [name, field] of FIELD_LIST) {
    if (field.default === undefined) continue;
    const value = spec[name] ?? field.default;
    if (field.kind === 'duration') settings[`${name}Ms`] = parseDuration(value as string);
    else settings[name] = value;
  }
  return settings as Settings;
}
