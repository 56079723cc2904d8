import { stackless } from '../../core/error.js';

/** Below these, a delay is a stall of the machine and refusing would not shorten it. */
const FEW_REQUESTS = 64;
const FEW_CHECKS = 2048;

/** Refuses work that would only be answered too late. A burst passes; a standing queue does not. */
export class Shedder {
  refused = 0;
  private turnAt = 0;
  private turnRequests = 0;
  private lateAt = Number.NEGATIVE_INFINITY;
  /** Batches that wait for the store, oldest first. */
  private readonly waiting = new Set<{ readonly since: number }>();
  private checks = 0;

  constructor(private readonly budgetMs: number) {}

  /** Throws if this turn of the event loop and the last have overrun, or if the store has a long queue. */
  admit(): void {
    const now = performance.now();
    if (this.turnRequests++ === 0) {
      this.turnAt = now;
      setImmediate(this.endTurn);
    }
    const busy = this.overran(now) && this.turnAt - this.lateAt < this.budgetMs;
    const queued = this.checks > FEW_CHECKS && now - this.waiting.values().next().value!.since > this.budgetMs;
    if (!busy && !queued) return;
    this.refused++;
    throw stackless('overloaded', 'this node is overloaded; nothing was charged');
  }

  /** As `admit`, for a batch of `checks`. */
  async run<T>(checks: number, work: () => Promise<T>): Promise<T> {
    this.admit();
    const ticket = { since: performance.now() };
    this.waiting.add(ticket);
    this.checks += checks;
    try {
      return await work();
    } finally {
      this.waiting.delete(ticket);
      this.checks -= checks;
    }
  }

  private overran(now: number): boolean {
    return this.turnRequests > FEW_REQUESTS && now - this.turnAt > this.budgetMs;
  }

  private readonly endTurn = (): void => {
    const now = performance.now();
    if (this.overran(now)) this.lateAt = now;
    this.turnRequests = 0;
  };
}
