import { parseDuration } from '../text/duration.js';

/** The position of a name is its number in stored counters and in Lua. Append only. */
export const ALGORITHMS = ['token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-window', 'sliding-log'] as const;
export type Algorithm = (typeof ALGORITHMS)[number];
export type OnFailure = 'local' | 'allow' | 'deny';

/** A limit as the rules file writes it: on a rate, with `limit` and `per`, or on `concurrency`. */
export interface LimitSpec {
  limit?: number;
  per?: string;
  concurrency?: number;
  expiresAfter?: string;
  burst?: number;
  algorithm?: Algorithm;
  mode?: 'leased' | 'exact';
  onFailure?: OnFailure;
  warmUp?: string;
  shadow?: boolean;
}

/** What applies to one key: a rule or one of its overrides, with every default filled in. */
export interface Limit {
  readonly rule: string;
  readonly algorithm: Algorithm;
  readonly limit: number;
  readonly perMs: number;
  /** The most that a key can have in use: a bucket's burst, a window's limit. */
  readonly capacity: number;
  readonly warmUpMs: number;
  readonly shadow: boolean;
  readonly leased: boolean;
  /** Counts permits: a sliding log whose period is their expiry. The time of a charge names the permit. */
  readonly concurrent: boolean;
  readonly onFailure: OnFailure;
}

export function algorithmOf(spec: Partial<LimitSpec>): Algorithm {
  if (spec.concurrency !== undefined) return 'sliding-log';
  return spec.algorithm ?? (spec.burst !== undefined || spec.mode === 'leased' ? 'token-bucket' : 'sliding-window');
}

export function isBucket(algorithm: Algorithm): boolean {
  return algorithm === 'token-bucket' || algorithm === 'leaky-bucket';
}

export function compileLimit(rule: string, spec: LimitSpec): Limit {
  const algorithm = algorithmOf(spec);
  const limit = spec.concurrency ?? spec.limit!;
  return {
    rule,
    algorithm,
    limit,
    perMs: parseDuration(spec.per ?? spec.expiresAfter ?? '10s'),
    capacity: isBucket(algorithm) && limit > 0 ? (spec.burst ?? limit) : limit,
    warmUpMs: spec.warmUp === undefined ? 0 : parseDuration(spec.warmUp),
    shadow: spec.shadow ?? false,
    leased: algorithm === 'token-bucket' && spec.mode !== 'exact',
    concurrent: spec.concurrency !== undefined,
    onFailure: spec.onFailure ?? 'local',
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
