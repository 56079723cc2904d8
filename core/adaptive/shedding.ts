/** The `system` section of the rules. Each bound applies to one client's process. */
export interface SystemSpec {
  cpu?: string;
  loadAverage?: number;
  eventLoopDelay?: string;
  responseTime?: string;
  inFlight?: number;
  rate?: number;
  /** The highest first. */
  priorities?: string[];
}

export type ShedReason = 'cpu' | 'load-average' | 'event-loop-delay' | 'response-time' | 'in-flight' | 'rate';

/** Some calls always pass, so that there is something to measure. */
const LEAST_SHARE = 0.02;
const DEEPEST_CUT = 0.5;
const STEEPEST_RISE = 1.5;

/** The part of the calls to admit next. `pressure` is a reading over its bound, taken while `share` was admitted. */
export function nextShare(reason: ShedReason, share: number, pressure: number): number {
  // The load average takes a minute to answer a cut, so cuts that built on each other would go far too deep.
  const next =
    reason === 'load-average'
      ? 1 / pressure
      : share * Math.min(STEEPEST_RISE, Math.max(DEEPEST_CUT, 1 / Math.sqrt(pressure)));
  return Math.min(1, Math.max(LEAST_SHARE, next));
}
