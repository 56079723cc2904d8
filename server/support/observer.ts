import type { Outcomes, Usage } from '../../proto/gen/weir/v1/limiter.js';

/** `batch`: checks or calls from an SDK client. `call`: one unary request. `store`: one call to Redis. */
export type Work = 'batch' | 'call' | 'store';

/** What an engine tells of its traffic. */
export interface Observer {
  usage(usage: Usage): void;
  outcomes(outcomes: Outcomes): void;
  /** Runs the work, and notes how long it took. */
  timed<T>(kind: Work, work: () => Promise<T>): Promise<T>;
}

/** For an engine that has no port to show anything on. */
export const UNOBSERVED: Observer = { usage: () => {}, outcomes: () => {}, timed: (_, work) => work() };
