import type { ReportResponse, Settlement } from '../../proto/gen/weir/v1/limiter.js';
import type { Upstream } from '../connection/upstream.js';

const LARGEST = 256;

/** Gathers the settlements of one turn of the event loop into one report. None is ever sent twice. */
export class SettlementQueue {
  private settlements: Settlement[] = [];
  private waiters: ((chargedAt: number | undefined) => void)[] = [];

  constructor(private readonly upstream: Upstream) {}

  /** Resolves to a renewed permit's new time, to 0 for any other settlement, or to nothing if it was not confirmed. */
  add(settlement: Settlement): Promise<number | undefined> {
    return new Promise((resolve) => {
      this.waiters.push(resolve);
      const size = this.settlements.push(settlement);
      if (size === 1) setImmediate(() => this.flush());
      else if (size === LARGEST) this.flush();
    });
  }

  flush(): void {
    const { settlements, waiters } = this;
    if (settlements.length === 0) return;
    this.settlements = [];
    this.waiters = [];
    const answer = (response?: ReportResponse): void => {
      for (const [i, resolve] of waiters.entries())
        resolve(response?.unsettled[i] ? undefined : response?.chargedAt[i]);
    };
    this.upstream.report({ settlements }).then(answer, () => answer());
  }
}
