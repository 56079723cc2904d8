import { MAX_COUNT } from '../input.js';
import { parseDuration } from '../text/duration.js';
import type { Algorithm } from './algorithms/table.js';
import { isKnown, type LimitSpec, type Settings, settingsOf } from './fields.js';

export { ALGORITHMS, type Algorithm } from './algorithms/table.js';
export type { LimitSpec } from './fields.js';
export type OnFailure = Settings['onFailure'];

/** What applies to one key: a rule or one of its overrides, with every default filled in. */
export interface Limit extends Settings {
  readonly rule: string;
  readonly algorithm: Algorithm;
  readonly limit: number;
  readonly perMs: number;
  /** The most that a key can have in use: a bucket's burst, a window's limit. */
  readonly capacity: number;
  readonly leased: boolean;
  /** Counts permits: a sliding log whose period is their expiry. The time of a charge names the permit. */
  readonly concurrent: boolean;
  /**
   * False for a rule from a newer node that this version cannot read in full. Only that node can decide it: the rest
   * of this limit is a guess from the fields that could be read.
   */
  readonly understood: boolean;
}

export function algorithmOf(spec: Partial<LimitSpec>): Algorithm {
  if (spec.concurrency !== undefined) return 'sliding-log';
  return spec.algorithm ?? (spec.burst !== undefined || spec.mode === 'leased' ? 'token-bucket' : 'sliding-window');
}

export function isBucket(algorithm: Algorithm): boolean {
  return algorithm === 'token-bucket' || algorithm === 'leaky-bucket';
}

/** Whether this version knows every field of a rule, and its value. Each override is judged by itself. */
export function understands(spec: object): boolean {
  return Object.entries(spec).every(
    ([name, value]) => value === undefined || name === 'overrides' || isKnown(name, value),
  );
}

/** Never throws, whatever a newer node has put in `written`. */
export function compileLimit(rule: string, written: LimitSpec): Limit {
  const understood = understands(written);
  const spec: LimitSpec = understood
    ? written
    : Object.fromEntries(Object.entries(written).filter(([name, value]) => isKnown(name, value)));
  const algorithm = algorithmOf(spec);
  // Only a rule that is not understood can lack both.
  const limit = spec.concurrency ?? spec.limit ?? MAX_COUNT;
  return {
    rule,
    algorithm,
    limit,
    perMs: parseDuration(spec.per ?? spec.expiresAfter ?? '10s'),
    capacity: isBucket(algorithm) && limit > 0 ? (spec.burst ?? limit) : limit,
    leased: understood && algorithm === 'token-bucket' && spec.mode !== 'exact',
    concurrent: written.concurrency !== undefined,
    understood,
    ...settingsOf(spec),
  };
}

/** The most that one key is admitted in any stretch of `per`, whatever its calls cost, leases aside. */
export function mostPerPeriod({ algorithm, limit, capacity, warmUpMs }: Limit): number {
  if (algorithm === 'token-bucket') return capacity + limit;
  // Turns that were given at a cold key's pace may fall among later ones.
  if (algorithm === 'leaky-bucket' && warmUpMs > 0) return limit + 2 * capacity;
  // A call goes whole when its turn comes, and the last one in a period may cost the whole burst.
  if (algorithm === 'leaky-bucket') return Math.max(0, limit - 1 + capacity);
  // One window's end and the next one's start lie within one period.
  return algorithm === 'fixed-window' ? 2 * limit : limit;
}
