export interface BulkheadSpec {
  concurrency?: number;
  queue?: number;
  maxWait?: string;
  /** The highest first. */
  priorities?: string[];
}

export interface AdaptiveSpec {
  min?: number;
  max?: number;
}

/** The fields of a breaker that cap one client's calls in flight. */
export interface CapacitySpec {
  bulkhead?: BulkheadSpec;
  adaptive?: boolean | AdaptiveSpec;
}

/** How a call ended. An ignored one says nothing about the dependency. */
export type SlotOutcome = 'success' | 'failure' | 'timeout' | 'ignored';

export const DEFAULT_MAX_WAIT = '1s';
