import type { WeirError } from '../../core/error.js';
import type { ReportResponse, Settlement } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import type { Upstream } from '../connection/upstream.js';

const LARGEST = 256;
/** The rest of a burst waits here, where no deadline runs. */
const MAX_REPORTS = 4;
const MAX_HELD = 100_000;

interface Queued {
  readonly settlement: Settlement;
  resolve(chargedAt: number | undefined): void;
}

/** Gathers the settlements of one turn of the event loop into one report. Only one with an id is ever sent twice. */
export class SettlementQueue {
  private readonly outbox: Outbox<Queued>;
  /** Those that wait for a node, by id, each with the time that it was made. */
  private readonly held = new Map<string, { settlement: Settlement; at: number }>();
  private sendingHeld = false;
  private readonly unsent: (readonly Queued[])[] = [];
  private reports = 0;

  constructor(
    private readonly upstream: Upstream,
    private readonly clock: Clock,
  ) {
    this.outbox = new Outbox(clock, (queued) => this.send(queued), LARGEST);
  }

  /** Resolves to a renewed permit's new time, to 0 for any other settlement, or to nothing if it was not confirmed. */
  add(settlement: Settlement): Promise<number | undefined> {
    return new Promise((resolve) => this.outbox.add({ settlement, resolve }));
  }

  holds(id: string): boolean {
    return this.held.has(id);
  }

  /** Keeps a settlement until a node answers. False if there is no room. */
  hold(settlement: Settlement, ageMs: number): boolean {
    if (this.held.size >= MAX_HELD) return false;
    this.held.set(settlement.id, { settlement, at: this.clock.now() - ageMs });
    return true;
  }

  /** What fails stays for the next call. */
  async sendHeld(): Promise<void> {
    if (this.sendingHeld || this.held.size === 0 || this.upstream.down) return;
    this.sendingHeld = true;
    for (const all = [...this.held.values()]; all.length > 0; ) {
      const now = this.clock.now();
      const settlements = all
        .splice(-LARGEST)
        .map(({ settlement, at }) => ({ ...settlement, chargedAt: 0, ageMs: now - at }));
      // Any other error is final, such as that their rule is gone.
      const away = (error: WeirError): boolean => error.code === 'unavailable' || error.code === 'overloaded';
      if (await this.upstream.report({ settlements }).then(() => false, away)) break;
      for (const { id } of settlements) this.held.delete(id);
    }
    this.sendingHeld = false;
  }

  /** Sends all that waits, however much it is. */
  close(): void {
    this.flush();
    while (this.unsent.length > 0) this.report(this.unsent.shift()!);
  }

  flush(): void {
    this.outbox.flush();
  }

  private send(queued: readonly Queued[]): void {
    // A permit's renewal or release must not wait for a burst to end.
    if (this.reports >= MAX_REPORTS && queued.length === LARGEST) this.unsent.push(queued);
    else this.report(queued);
  }

  private report(queued: readonly Queued[]): void {
    this.reports++;
    const answer = (response?: ReportResponse): void => {
      this.reports--;
      const next = this.reports < MAX_REPORTS ? this.unsent.shift() : undefined;
      if (next) this.report(next);
      for (const [i, { resolve }] of queued.entries()) {
        resolve(response?.unsettled[i] ? undefined : response?.chargedAt[i]);
      }
    };
    this.upstream.report({ settlements: queued.map(({ settlement }) => settlement) }).then(answer, () => answer());
  }
}
