import { createHistogram, type RecordableHistogram } from 'node:perf_hooks';
import type { Answer } from './callers.js';

const MAX_CAUSES = 20;

/** What a load test saw, in memory that does not grow with its length. */
export class Results {
  allowed = 0;
  refused = 0;
  /** Of those allowed or refused. */
  degraded = 0;
  failed = 0;
  /** Of the calls that got a decision, in nanoseconds, to three digits. */
  readonly latencies: RecordableHistogram = createHistogram();
  readonly causes = new Map<string, number>();
  /** Failures by gRPC status code. */
  readonly codes = new Map<number | undefined, number>();

  get calls(): number {
    return this.allowed + this.refused + this.failed;
  }

  answer({ allowed, degraded }: Answer, ms: number): void {
    if (allowed) this.allowed++;
    else this.refused++;
    if (degraded) this.degraded++;
    this.latencies.record(Math.max(1, Math.round(ms * 1e6)));
  }

  failure({ code, message }: Error & { code?: unknown }): void {
    this.failed++;
    const cause = this.causes.has(message) || this.causes.size < MAX_CAUSES ? message : 'other causes';
    this.causes.set(cause, (this.causes.get(cause) ?? 0) + 1);
    const status = typeof code === 'number' ? code : undefined;
    this.codes.set(status, (this.codes.get(status) ?? 0) + 1);
  }

  /** How many decisions took at most this long. Node's histogram gives only percentiles, so this bisects them. */
  within(ns: number): number {
    const { count, max } = this.latencies;
    if (ns >= max) return count;
    let [low, high] = [0, count];
    while (low < high) {
      const rank = Math.ceil((low + high) / 2);
      if (this.latencies.percentile((100 * rank) / count) <= ns) low = rank;
      else high = rank - 1;
    }
    return low;
  }
}
