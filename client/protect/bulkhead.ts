import { AdaptiveLimit } from '../../core/adaptive/adaptive.js';
import { type CapacitySpec, DEFAULT_MAX_WAIT, type SlotOutcome } from '../../core/adaptive/spec.js';
import { parseDuration } from '../../core/text/duration.js';
import { onAbort } from '../../runtime/cancel.js';
import type { Clock } from '../../runtime/clock.js';
import { LONGEST_TIMER_MS } from '../../runtime/deadline.js';

/** The room of one call. Leaving again does nothing. */
export interface Slot {
  leave(outcome: SlotOutcome): void;
}

interface Waiter {
  ahead: Waiter | undefined;
  behind: Waiter | undefined;
  /** Takes the waiter out of the queue and answers it. */
  answer(slot: Slot | undefined): void;
}

class HeldSlot implements Slot {
  constructor(
    private bulkhead: Bulkhead | undefined,
    private readonly startedAt: number | undefined,
  ) {}

  leave(outcome: SlotOutcome): void {
    const bulkhead = this.bulkhead;
    this.bulkhead = undefined;
    bulkhead?.release(outcome, this.startedAt);
  }
}

/** Caps the calls in flight to one dependency. Calls over the cap wait in order, in a bounded queue. */
export class Bulkhead {
  inFlight = 0;
  queued = 0;
  /** The cap on calls in flight now. */
  size = 0;
  private adaptive: AdaptiveLimit | undefined;
  private least = 1;
  private most = 0;
  private queueSize = 0;
  private maxWaitMs = 0;
  private first: Waiter | undefined;
  private last: Waiter | undefined;

  constructor(
    spec: CapacitySpec,
    private readonly clock: Clock,
  ) {
    this.change(spec);
  }

  /** Calls in flight keep their slots. Those that no longer fit in the queue are refused, newest first. */
  change({ bulkhead, adaptive }: CapacitySpec): void {
    const { min = 1, max = Number.POSITIVE_INFINITY } = typeof adaptive === 'object' ? adaptive : {};
    this.adaptive = adaptive ? (this.adaptive ?? new AdaptiveLimit()) : undefined;
    this.least = min;
    this.most = Math.min(max, bulkhead?.concurrency ?? max);
    this.resize();
    this.queueSize = bulkhead?.queue ?? 0;
    this.maxWaitMs = Math.min(parseDuration(bulkhead?.maxWait ?? DEFAULT_MAX_WAIT), LONGEST_TIMER_MS);
    this.admitWaiters();
    while (this.queued > this.queueSize) this.last?.answer(undefined);
  }

  /** Undefined if there is no room, now or after the longest wait. A promise only if the call must queue. */
  enter(signal?: AbortSignal): Slot | undefined | Promise<Slot | undefined> {
    if (this.inFlight < this.size) return this.take();
    this.adaptive?.noteFull();
    return this.queued < this.queueSize ? this.wait(signal) : undefined;
  }

  /** For `Slot.leave` alone. */
  release(outcome: SlotOutcome, startedAt: number | undefined): void {
    this.inFlight--;
    if (this.adaptive !== undefined && startedAt !== undefined) {
      if (this.queued > 0) this.adaptive.noteFull();
      this.adaptive.record(outcome, startedAt, this.clock.steadyNow(), this.inFlight);
      this.resize();
    }
    this.admitWaiters();
  }

  private resize(): void {
    this.size = Math.min(this.most, Math.max(this.least, this.adaptive?.limit ?? this.most));
  }

  private take(): Slot {
    this.inFlight++;
    return new HeldSlot(this, this.adaptive && this.clock.steadyNow());
  }

  private admitWaiters(): void {
    while (this.first !== undefined && this.inFlight < this.size) this.first.answer(this.take());
  }

  private wait(signal: AbortSignal | undefined): Promise<Slot | undefined> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const answer = (slot: Slot | undefined): void => {
        timer.cancel();
        unwatch?.();
        this.unlink(waiter);
        resolve(slot);
      };
      const abort = (): void => {
        reject(signal?.reason);
        answer(undefined);
      };
      const unwatch = signal && onAbort(signal, abort);
      const timer = this.clock.after(this.maxWaitMs, () => answer(undefined));
      const waiter: Waiter = { ahead: this.last, behind: undefined, answer };
      if (this.last === undefined) this.first = waiter;
      else this.last.behind = waiter;
      this.last = waiter;
      this.queued++;
    });
  }

  private unlink({ ahead, behind }: Waiter): void {
    if (ahead === undefined) this.first = behind;
    else ahead.behind = behind;
    if (behind === undefined) this.last = ahead;
    else behind.ahead = ahead;
    this.queued--;
  }
}
