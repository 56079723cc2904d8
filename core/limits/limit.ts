import { MAX_COUNT } from '../input.js';
import { parseDuration } from '../text/duration.js';
import { parsePercent } from '../text/percent.js';
import { type Algorithm, TRAITS } from './algorithms/table.js';
import { calendarOf, longestPeriodMs } from './calendar.js';
import type { CallTerms } from './call-terms.js';
import type { Rate } from './counter.js';
import { isKnown, type LimitSpec, type Settings, settingsOf } from './fields.js';
import { compilePenalty, type Penalty } from './penalty.js';

export { ALGORITHMS, type Algorithm } from './algorithms/table.js';
export type { LimitSpec } from './fields.js';
export type OnFailure = Settings['onFailure'];

/** What applies to one key: a rule or one of its overrides, with every default filled in. */
export interface Limit extends Rate, Settings {
  readonly rule: string;
  /** For people to read. Code asks `traits`. */
  readonly algorithm: Algorithm;
  readonly leased: boolean;
  /** See optimistic.ts. */
  readonly optimistic: boolean;
  /** Limits calls in flight. Each permit is a charge to a sliding log, known by its time, and expires after `perMs`. */
  readonly concurrent: boolean;
  /**
   * False for a rule from a newer node that this version cannot read in full. Only that node can decide it: the rest
   * of this limit is a guess from the fields that could be read.
   */
  readonly understood: boolean;
  /** The plan that applies, whoever named it. */
  readonly plan: string | undefined;
  /** What the call brought. It travels with each step, so that the node comes to the same limit. */
  readonly terms: CallTerms | undefined;
  /** Calls on one key may have different limits. */
  readonly varies: boolean;
  /** `notifyAt`, as written. */
  readonly marks: readonly string[];
  /** A shadow rule has none, since it refuses nothing. */
  readonly lockout: Penalty | undefined;
  /** Each one's share, from 0 to 1, the highest priority first. */
  readonly priorities: ReadonlyMap<string, number> | undefined;
}

/** What a rule knows of a limit beside its fields. */
export interface Origin {
  readonly plan?: string | undefined;
  readonly anchor?: string | undefined;
  readonly terms?: CallTerms | undefined;
  readonly varies?: boolean;
}

/** Of a permit. One renewal can be lost, and the next still comes in time. */
export const RENEWALS_PER_EXPIRY = 3;

const NO_MARKS: readonly string[] = [];

/** People bill by longer periods, so those stay exact. */
export const LONGEST_LEASED_WINDOW_MS = 3_600_000;
/** A shorter window's tokens would expire within a few round trips. */
const SHORTEST_LEASED_WINDOW_MS = 100;
/** In tokens a millisecond. On a slower window, a key that is busy enough for a lease is not far below its limit. */
const SLOWEST_LEASED_WINDOW = 40 / 1000;

function isWorthLeasingWindow(limit: number, perMs: number): boolean {
  return (
    perMs >= SHORTEST_LEASED_WINDOW_MS && perMs <= LONGEST_LEASED_WINDOW_MS && limit / perMs >= SLOWEST_LEASED_WINDOW
  );
}

function sharesOf(written: Record<string, string>): Map<string, number> {
  return new Map(Object.entries(written).map(([name, share]) => [name, parsePercent(share)]));
}

export function algorithmOf(spec: Partial<LimitSpec>): Algorithm {
  if (spec.concurrency !== undefined) return 'sliding-log';
  if (spec.resets !== undefined) return 'calendar';
  return spec.algorithm ?? (spec.burst !== undefined || spec.mode === 'leased' ? 'token-bucket' : 'sliding-window');
}

export function isBucket(algorithm: Algorithm): boolean {
  return TRAITS[algorithm].bucket;
}

/** Whether this version knows every field of a rule, and its value. Each plan and override is judged by itself. */
function understands(spec: object): boolean {
  return Object.entries(spec).every(
    ([name, value]) => value === undefined || name === 'overrides' || name === 'plans' || isKnown(name, value),
  );
}

/** Never throws, whatever a newer node has put in `written`. */
export function compileLimit(
  rule: string,
  written: LimitSpec,
  { plan, anchor, terms, varies = false }: Origin = {},
): Limit {
  const understood = understands(written);
  const spec: LimitSpec = understood
    ? written
    : Object.fromEntries(Object.entries(written).filter(([name, value]) => isKnown(name, value)));
  const algorithm = algorithmOf(spec);
  const traits = TRAITS[algorithm];
  // Only a rule that is not understood can lack both.
  const limit = spec.concurrency ?? spec.limit ?? MAX_COUNT;
  const calendar = spec.resets && calendarOf(spec.resets, spec.timeZone, anchor);
  const perMs = calendar ? longestPeriodMs(calendar.resets) : parseDuration(spec.per ?? spec.expiresAfter ?? '10s');
  const leasable = traits.leasable && (traits.bucket || isWorthLeasingWindow(limit, perMs));
  const lockout = spec.lockout && !spec.shadow ? compilePenalty(spec.lockout, perMs) : undefined;
  // Tokens in another client's stock could get a key locked out a little before its limit.
  const mode = spec.mode ?? (lockout ? 'exact' : 'leased');
  return {
    rule,
    algorithm,
    traits,
    limit,
    perMs,
    capacity: traits.bucket && limit > 0 ? (spec.burst ?? limit) : limit,
    // A lease is for a key, whose owner knows only the rules.
    leased: understood && leasable && !terms && mode === 'leased',
    optimistic: understood && spec.mode === 'optimistic' && !traits.paces,
    concurrent: written.concurrency !== undefined,
    understood,
    calendar,
    plan,
    terms,
    varies,
    marks: (calendar && spec.notifyAt) ?? NO_MARKS,
    lockout,
    priorities: spec.priorities && sharesOf(spec.priorities),
    ...settingsOf(spec),
  };
}

/** The most that one key is admitted in any stretch of `per`, whatever its calls cost, leases aside. */
export function mostPerPeriod(limit: Limit): number {
  return limit.traits.mostPerPeriod(limit);
}

/** For a limit whose usage all ends together: the time until then. `time` is on the store's clock. */
export function periodLeftMs({ calendar, perMs }: Limit, time: number): number {
  return calendar ? calendar.around(time)[2] - time : perMs - (time % perMs);
}
