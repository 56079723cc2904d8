import { PerformanceObserver } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { percentile } from '../rows.js';

type Span = readonly [from: number, to: number];

/** The times of calls. This process's own collector stops it for over 1% of a run, which would be every server's p99. */
export class Latencies {
  private readonly calls: Span[] = [];
  private readonly pauses: Span[] = [];
  private readonly observer = new PerformanceObserver((list) => {
    for (const { startTime, duration } of list.getEntries()) this.pauses.push([startTime, startTime + duration]);
  });

  constructor() {
    this.observer.observe({ type: 'gc' });
  }

  add(askedAt: number): void {
    this.calls.push([askedAt, performance.now()]);
  }

  /** Of the calls that no pause touched. It ends the recording. */
  async p99Us(): Promise<number> {
    // The last pause is told a moment later.
    await sleep(10);
    this.observer.disconnect();
    const clear = this.calls.filter(([from, to]) => this.pauses.every(([start, end]) => end < from || start > to));
    return percentile(
      clear.map(([from, to]) => 1000 * (to - from)),
      99,
    );
  }
}
