import { AdaptiveLimit } from '../../core/adaptive/adaptive.js';
import { PriorityOrder } from '../../core/adaptive/priority-order.js';
import { type CapacitySpec, DEFAULT_MAX_WAIT, type SlotOutcome } from '../../core/adaptive/spec.js';
import { parseDuration } from '../../core/text/duration.js';
import { onAbort } from '../../runtime/cancel.js';
import type { Clock } from '../../runtime/clock.js';
import { LONGEST_TIMER_MS } from '../../runtime/deadline.js';

/** One call's place in the bulkhead. Leaving it twice does nothing. */
export interface Slot {
  leave(outcome: SlotOutcome): void;
}

interface Waiter {
  readonly priority: string | undefined;
  rank: number;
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

/** Caps the calls in flight to one dependency. Calls over the cap wait in a bounded queue, by priority and then in order. */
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
  private order = new PriorityOrder();
  /** By rank, the newest waiter. */
  private readonly lastOf: (Waiter | undefined)[] = [];

  constructor(
    spec: CapacitySpec,
    private readonly clock: Clock,
    order: PriorityOrder = new PriorityOrder(),
  ) {
    this.change(spec, order);
  }

  /** Calls in flight keep their slots. Those that no longer fit in the queue are refused, from its back. */
  change({ bulkhead, adaptive }: CapacitySpec, order: PriorityOrder = this.order): void {
    if (`${order.names}` !== `${this.order.names}`) this.reorder(order);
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
  enter(signal?: AbortSignal, priority?: string): Slot | undefined | Promise<Slot | undefined> {
    const rank = this.order.rankOf(priority);
    // A queue gives a higher priority the next slot. With none, slots must be kept free for it.
    if (this.inFlight < (this.queueSize > 0 ? this.size : this.order.capFor(rank, this.size))) return this.take();
    this.adaptive?.noteFull();
    const fits = this.queued < this.queueSize || (this.last !== undefined && this.last.rank > rank);
    return fits ? this.wait(signal, priority, rank) : undefined;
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

  private wait(signal: AbortSignal | undefined, priority: string | undefined, rank: number): Promise<Slot | undefined> {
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
      const waiter: Waiter = { priority, rank, ahead: undefined, behind: undefined, answer };
      this.link(waiter);
      if (this.queued > this.queueSize) this.last!.answer(undefined);
    });
  }

  private reorder(order: PriorityOrder): void {
    const waiters: Waiter[] = [];
    for (let waiter = this.first; waiter !== undefined; waiter = waiter.behind) waiters.push(waiter);
    for (const waiter of waiters) this.unlink(waiter);
    this.order = order;
    for (const waiter of waiters) {
      waiter.rank = order.rankOf(waiter.priority);
      this.link(waiter);
    }
  }

  /** Puts it behind all of its own priority or a higher one. */
  private link(waiter: Waiter): void {
    let ahead: Waiter | undefined;
    for (let rank = waiter.rank; rank >= 0 && ahead === undefined; rank--) ahead = this.lastOf[rank];
    const behind = ahead === undefined ? this.first : ahead.behind;
    waiter.ahead = ahead;
    waiter.behind = behind;
    if (ahead === undefined) this.first = waiter;
    else ahead.behind = waiter;
    if (behind === undefined) this.last = waiter;
    else behind.ahead = waiter;
    this.lastOf[waiter.rank] = waiter;
    this.queued++;
  }

  private unlink(waiter: Waiter): void {
    const { ahead, behind, rank } = waiter;
    if (this.lastOf[rank] === waiter) this.lastOf[rank] = ahead?.rank === rank ? ahead : undefined;
    if (ahead === undefined) this.first = behind;
    else ahead.behind = behind;
    if (behind === undefined) this.last = ahead;
    else behind.ahead = ahead;
    this.queued--;
  }
}
