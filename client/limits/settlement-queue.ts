import type { ReportResponse, Settlement } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import type { Upstream } from '../connection/upstream.js';

const LARGEST = 256;

interface Queued {
  readonly settlement: Settlement;
  resolve(chargedAt: number | undefined): void;
}

/** Gathers the settlements of one turn of the event loop into one report. None is ever sent twice. */
export class SettlementQueue {
  private readonly outbox: Outbox<Queued>;

  constructor(
    private readonly upstream: Upstream,
    clock: Clock,
  ) {
    this.outbox = new Outbox(clock, (queued) => this.send(queued), LARGEST);
  }

  /** Resolves to a renewed permit's new time, to 0 for any other settlement, or to nothing if it was not confirmed. */
  add(settlement: Settlement): Promise<number | undefined> {
    return new Promise((resolve) => this.outbox.add({ settlement, resolve }));
  }

  flush(): void {
    this.outbox.flush();
  }

  private send(queued: readonly Queued[]): void {
    const answer = (response?: ReportResponse): void => {
      for (const [i, { resolve }] of queued.entries()) {
        resolve(response?.unsettled[i] ? undefined : response?.chargedAt[i]);
      }
    };
    this.upstream.report({ settlements: queued.map(({ settlement }) => settlement) }).then(answer, () => answer());
  }
}
