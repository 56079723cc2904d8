import { compileLimit, type Limit } from '../limits/limit.js';
import { parseDuration } from '../text/duration.js';
import { parsePercent } from '../text/percent.js';
import { consecutiveFailures, failureCount, rateOf, type TripRule } from './trip.js';

/** A breaker as the rules file writes it. */
export interface BreakerSpec {
  failureRate?: string;
  slowCallRate?: string;
  slowCall?: string;
  failures?: number;
  consecutiveFailures?: number;
  window?: string;
  minCalls?: number;
  openFor?: string;
  maxOpenFor?: string;
  probes?: number;
  probeSuccessRate?: string;
  probeTimeout?: string;
  rampUp?: string;
  timeout?: string;
}

/** A breaker's settings, with every default filled in. */
export interface BreakerRule {
  readonly name: string;
  /** Any one of them opens the breaker. */
  readonly trips: readonly TripRule[];
  readonly minCalls: number;
  /** One of the two is infinite. */
  readonly windowMs: number;
  readonly windowCalls: number;
  /** The longest run of failures that matters; 0 if none does. */
  readonly streak: number;
  /** A call that takes this long is slow; Infinity if none is. */
  readonly slowCallMs: number;
  readonly openMs: number;
  readonly maxOpenMs: number;
  readonly probes: number;
  readonly probesToClose: number;
  readonly probeTimeoutMs: number;
  /** Counts the probes of one half-open period in the store. */
  readonly probeLimit: Limit;
  readonly rampUpMs: number;
}

export const DEFAULT_FAILURE_RATE = '50%';
export const DEFAULT_OPEN_FOR = '30s';
/** The prefix of the name of a breaker's `probeLimit`. No user's rule can start with it. */
export const PROBES = '#probes/';

/** The N of a window of `N calls`; undefined for a duration. */
export function callsIn(window: string | undefined): number | undefined {
  return window?.endsWith('calls') ? Number.parseInt(window, 10) : undefined;
}

export function compileBreaker(name: string, spec: BreakerSpec): BreakerRule {
  const { window = '10s', openFor = DEFAULT_OPEN_FOR, probes = 1 } = spec;
  const calls = callsIn(window);
  const minCalls = spec.minCalls ?? Math.min(20, calls ?? 20);
  const trips: TripRule[] = [];
  if (spec.failureRate) trips.push(rateOf('failures', parsePercent(spec.failureRate), minCalls));
  if (spec.slowCallRate) trips.push(rateOf('slow', parsePercent(spec.slowCallRate), minCalls));
  if (spec.failures) trips.push(failureCount(spec.failures));
  if (spec.consecutiveFailures) trips.push(consecutiveFailures(spec.consecutiveFailures));
  if (trips.length === 0) trips.push(rateOf('failures', parsePercent(DEFAULT_FAILURE_RATE), minCalls));
  const probeTimeout = spec.probeTimeout ?? `${Math.max(10_000, parseDuration(spec.timeout ?? '0s') + 1000)}ms`;
  return {
    name,
    trips,
    minCalls,
    windowMs: calls ? Number.POSITIVE_INFINITY : parseDuration(window),
    windowCalls: calls ?? Number.POSITIVE_INFINITY,
    streak: spec.consecutiveFailures ?? 0,
    slowCallMs: spec.slowCall ? parseDuration(spec.slowCall) : Number.POSITIVE_INFINITY,
    openMs: parseDuration(openFor),
    maxOpenMs: parseDuration(spec.maxOpenFor ?? openFor),
    probes,
    probesToClose: Math.max(1, Math.ceil(probes * parsePercent(spec.probeSuccessRate ?? '100%') - 1e-9)),
    probeTimeoutMs: parseDuration(probeTimeout),
    probeLimit: compileLimit(PROBES + name, { limit: probes, per: probeTimeout, algorithm: 'sliding-log' }),
    rampUpMs: spec.rampUp ? parseDuration(spec.rampUp) : 0,
  };
}
