import { stackless } from '../../core/error.js';
import { type Clock, systemClock } from '../../runtime/clock.js';
import { EventLoopLag } from './event-loop-lag.js';

export const OVERLOADED = 'this node is overloaded; nothing was charged';
/** Below this, a delay is a stall of the machine and refusing would not shorten it. */
const FEW_CHECKS = 2048;

/** Refuses work that would be answered too late. A short burst passes; a queue that does not drain is shed. */
export class Shedder {
  refused = 0;
  private readonly lag: EventLoopLag;
  /** Batches that wait for the store, oldest first. */
  private readonly waiting = new Set<{ readonly since: number }>();
  private checks = 0;

  constructor(
    readonly budgetMs: number,
    private readonly clock: Clock = systemClock,
  ) {
    this.lag = new EventLoopLag(budgetMs, undefined, clock);
  }

  /** Throws if this turn of the event loop and the last have overrun, or if the store has a long queue. */
  admit(): void {
    const now = this.clock.now();
    const busy = this.lag.behind(now);
    const queued = this.checks > FEW_CHECKS && now - this.waiting.values().next().value!.since > this.budgetMs;
    if (!busy && !queued) return;
    this.refused++;
    throw stackless('overloaded', OVERLOADED);
  }

  /** As `admit`, for a batch of `checks`. */
  async run<T>(checks: number, work: () => Promise<T>): Promise<T> {
    this.admit();
    const ticket = { since: this.clock.now() };
    this.waiting.add(ticket);
    this.checks += checks;
    try {
      return await work();
    } finally {
      this.waiting.delete(ticket);
      this.checks -= checks;
    }
  }
}
