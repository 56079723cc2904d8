import { PriorityOrder } from '../../core/adaptive/priority-order.js';
import { nextShare, type ShedReason, type SystemSpec } from '../../core/adaptive/shedding.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { type Gauge, SAMPLE_MS, startGauges } from './gauges.js';

const RETRY_MS = 1000;
/** Sampling stops after this many samples with no call. */
const IDLE_SAMPLES = 20;
/** A mean is taken over at least this many calls, so that one slow call is not an overload. */
const FEWEST_RESPONSES = 5;
const LEAST_OVERDRAFT = 10;

export type Admission =
  | { readonly allowed: true; readonly done: () => void }
  | { readonly allowed: false; readonly reason: ShedReason; readonly retryAfterMs: number };

/** Admits a part of the calls, evenly spaced. */
interface Valve {
  readonly reason: ShedReason;
  share: number;
  credit: number;
  /** How much further than the next lower one a priority may overdraw the credit. Lower ones are shed until it is repaid. */
  readonly overdraft: number;
}

/** Sheds this process's inbound calls by the `system` rules. */
export class SystemGuard {
  private spec: SystemSpec = {};
  order: PriorityOrder = new PriorityOrder();
  private inFlight = 0;
  /** Since the last sample. */
  private calls = 0;
  /** The calls of the last second that still count against `rate`. */
  private recent = 0;
  private recentAt = 0;
  private responses = 0;
  private responseMs = 0;
  private gauges: Gauge[] | undefined;
  private readonly shares: Map<ShedReason, number> = new Map();
  /** Set by the gauge that admits least, while one sheds. */
  private valve: Valve | undefined;
  private timer: Timer | undefined;
  private sampledAt = 0;
  private idleSamples = 0;

  constructor(private readonly clock: Clock) {}

  change(spec: SystemSpec = {}): void {
    if (JSON.stringify(spec) === JSON.stringify(this.spec)) return;
    this.spec = spec;
    this.order = new PriorityOrder(spec.priorities);
    this.rest();
  }

  admit(priority?: string): Admission {
    const { order } = this;
    if (priority !== undefined) order.check(priority, 'system');
    const rank = order.rankOf(priority);
    this.idleSamples = 0;
    if (this.gauges === undefined) this.wake();
    if (this.gauges!.length > 0) this.calls++;
    const { inFlight, rate, responseTime } = this.spec;
    if (inFlight !== undefined && this.inFlight >= order.capFor(rank, inFlight)) return refusal('in-flight', RETRY_MS);
    const valve = this.valve;
    if (valve !== undefined) {
      valve.credit += valve.share;
      if (valve.credit < 1 - (order.lowest - rank) * valve.overdraft) return refusal(valve.reason, RETRY_MS);
      valve.credit--;
    }
    const now = rate === undefined && responseTime === undefined ? 0 : this.clock.now();
    if (rate !== undefined) {
      if (rate === 0) return refusal('rate', RETRY_MS);
      this.recent = Math.max(0, Math.min(rate, this.recent) - ((now - this.recentAt) * rate) / 1000);
      this.recentAt = now;
      const excess = this.recent + 1 - order.capFor(rank, rate);
      if (excess > 0) return refusal('rate', Math.ceil((1000 * excess) / rate));
      this.recent++;
    }
    this.inFlight++;
    let open = true;
    const done = (): void => {
      if (!open) return;
      open = false;
      this.inFlight--;
      if (responseTime === undefined || this.gauges === undefined) return;
      this.responses++;
      this.responseMs += this.clock.now() - now;
    };
    return { allowed: true, done };
  }

  /** Stops sampling and forgets the readings, until the next call. */
  rest(): void {
    this.timer?.cancel();
    for (const gauge of this.gauges ?? []) gauge.stop?.();
    this.gauges = undefined;
    this.valve = undefined;
    this.calls = 0;
    this.shares.clear();
    this.takeMeanResponse();
  }

  private wake(): void {
    this.gauges = startGauges(this.spec, () => this.takeMeanResponse());
    if (this.gauges.length === 0) return;
    this.sampledAt = this.clock.now();
    this.timer = this.clock.every(SAMPLE_MS, () => this.sample());
  }

  /** 0 if no call has ended, so that shedding eases when there is nothing to judge by. */
  private takeMeanResponse(): number {
    const mean = this.responseMs / Math.max(FEWEST_RESPONSES, this.responses);
    this.responses = 0;
    this.responseMs = 0;
    return mean;
  }

  private sample(): void {
    const now = this.clock.now();
    const credit = this.valve?.credit ?? 0.5;
    const overdraft = this.valve?.overdraft ?? Math.max(LEAST_OVERDRAFT, this.calls / Math.max(1, this.order.lowest));
    this.calls = 0;
    this.valve = undefined;
    for (const { reason, pressure } of this.gauges ?? []) {
      const share = nextShare(reason, this.shares.get(reason) ?? 1, pressure(now - this.sampledAt));
      this.shares.set(reason, share);
      if (share < (this.valve?.share ?? 1)) this.valve = { reason, share, credit, overdraft };
    }
    this.sampledAt = now;
    if (++this.idleSamples > IDLE_SAMPLES) this.rest();
  }
}

function refusal(reason: ShedReason, retryAfterMs: number): Admission {
  return { allowed: false, reason, retryAfterMs };
}
