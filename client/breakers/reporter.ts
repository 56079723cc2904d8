import type { Outcome } from '../../core/breakers/breaker.js';
import { REPORT_MS } from '../../core/breakers/outcome-window.js';
import { MAX_BATCH } from '../../core/input.js';
import { type BreakerId, Outcomes, type Probe } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import type { Upstream } from '../connection/upstream.js';
import type { Unreported } from './unreported.js';

/** Urgent reports are rationed as by a token bucket: this many at once, and then one in each interval. */
const EARLY_REPORTS = 20;
const EARLY_EVERY_MS = 500;

/** A breaker, as far as reporting goes. */
interface Reported {
  readonly unreported: Unreported;
  takeOutcomes(now: number): Outcomes;
}

/** Carries a client's outcomes to the cluster: the first failures at once, the rest together. */
export class Reporter {
  private readonly due = new Set<Reported>();
  private readonly sending = new Set<Promise<unknown>>();
  private timer: Timer | undefined;
  /** Holds one item while a report is to leave at the end of this turn. */
  private readonly outbox: Outbox<void>;
  private sentAt = Number.NEGATIVE_INFINITY;
  /** When the next urgent report may leave. */
  private earlyFrom = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly upstream: Upstream,
    private readonly clock: Clock,
  ) {
    this.outbox = new Outbox(clock, () => this.sendDue());
  }

  get down(): boolean {
    return this.upstream.down;
  }

  /** Makes sure that the breaker's outcomes are sent: within `REPORT_MS`, or at once if they are `urgent`. */
  note(breaker: Reported, urgent: boolean): void {
    breaker.unreported.noted = true;
    this.due.add(breaker);
    if (this.outbox.size > 0 || (this.timer && !urgent)) return;
    const now = this.clock.now();
    if (now - this.sentAt >= REPORT_MS) {
      this.hurry();
    } else if (urgent && now >= this.earlyFrom) {
      this.earlyFrom = Math.max(this.earlyFrom, now - EARLY_REPORTS * EARLY_EVERY_MS) + EARLY_EVERY_MS;
      this.hurry();
    } else {
      this.timer ??= this.clock.after(this.sentAt + REPORT_MS - now, () => this.hurry()).keepAlive(false);
    }
  }

  /** Sends all that is due at the end of this turn. */
  hurry(): void {
    if (this.outbox.size === 0) this.outbox.add();
  }

  /** Undefined if the cluster did not answer. */
  async askProbe(id: BreakerId): Promise<Probe | undefined> {
    return (await this.upstream.report({ probes: [id] }).catch(() => undefined))?.probes[0];
  }

  endProbe(breaker: BreakerId, probePermit: string, outcome: Outcome, slow: boolean): void {
    const counts = { successes: Number(outcome === 'success'), failures: Number(outcome === 'failure') };
    this.send([
      Outcomes.fromPartial({ breaker, probe: probePermit, ...counts, slow: Number(slow && outcome !== 'ignored') }),
    ]);
  }

  async close(): Promise<void> {
    this.hurry();
    this.outbox.flush();
    await Promise.all(this.sending);
  }

  private sendDue(): void {
    this.timer?.cancel();
    this.timer = undefined;
    this.sentAt = this.clock.now();
    const due = [...this.due];
    this.due.clear();
    const outcomes = due.map((breaker) => breaker.takeOutcomes(this.sentAt));
    for (let i = 0; i < outcomes.length && !this.down; i += MAX_BATCH) this.send(outcomes.slice(i, i + MAX_BATCH));
  }

  /** Outcomes that are lost are not sent again: by then they would be stale. */
  private send(outcomes: Outcomes[]): void {
    const sent: Promise<unknown> = this.upstream
      .report({ outcomes })
      .catch(() => {})
      .finally(() => this.sending.delete(sent));
    this.sending.add(sent);
  }
}
