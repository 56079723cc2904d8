/** What a window holds, of one client or of several. */
export interface Counts {
  calls: number;
  failures: number;
  slow: number;
  /** Failures since the last success. */
  streak: number;
}

/** One reason to open a breaker. */
export interface TripRule {
  readonly cause: string;
  holds(counts: Counts): boolean;
  /** Highest for the client without which the rule is least likely to hold. */
  blame(counts: Counts): number;
}

export function rateOf(kind: 'failures' | 'slow', rate: number, minCalls: number): TripRule {
  const blame = (counts: Counts): number => counts[kind] - rate * counts.calls;
  return {
    cause: kind === 'slow' ? 'slow-call-rate' : 'failure-rate',
    holds: (counts) => counts.calls >= minCalls && blame(counts) > -1e-9,
    // Among clients at or below the threshold, the one with the most failures is the worst.
    blame: (counts) => Math.max(0, blame(counts)) + counts[kind] * 1e-6,
  };
}

export function failureCount(least: number): TripRule {
  return { cause: 'failures', holds: ({ failures }) => failures > least - 1e-9, blame: ({ failures }) => failures };
}

export function consecutiveFailures(least: number): TripRule {
  return { cause: 'consecutive-failures', holds: ({ streak }) => streak >= least, blame: ({ streak }) => streak };
}
