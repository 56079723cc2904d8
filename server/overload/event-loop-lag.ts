import { type Clock, systemClock } from '../../runtime/clock.js';

/** With fewer requests in a turn, a delay comes from the machine, and refusing them would not shorten it. */
const FEW_REQUESTS = 64;

/** Times the turns of the event loop in which requests arrive. */
export class EventLoopLag {
  /** When this turn's first request came. */
  startedAt = 0;
  /** How long the turn before this one was busy, and so how long a request of this one may have lain unread. */
  lastMs = 0;
  /** What `behind` would have said at the very end of the turn before this one. */
  endedBehind = false;
  private idleMs = 0;
  private requests = 0;
  private ended = true;
  private lastOverran = false;

  /** A long turn of up to `fewBefore` requests is taken for a stall, whose backlog may pass. */
  constructor(
    private readonly budgetMs: number,
    private readonly fewBefore: number = FEW_REQUESTS,
    private readonly clock: Clock = systemClock,
  ) {}

  /** Counts a request. True if this turn and the last have overrun. */
  behind(now: number): boolean {
    if (this.ended) this.start(now);
    return ++this.requests > FEW_REQUESTS && this.lastOverran && now - this.startedAt > this.budgetMs;
  }

  private start(now: number): void {
    // Much of a request's work comes after its turn's callbacks, so a turn lasts until the next, less idle time.
    const idleMs = this.clock.idleMs();
    const restedMs = idleMs - this.idleMs;
    this.lastMs = now - this.startedAt - restedMs;
    const overran = this.lastMs > this.budgetMs && this.requests > this.fewBefore && restedMs < this.budgetMs;
    this.endedBehind = overran && this.lastOverran && this.requests > FEW_REQUESTS;
    this.lastOverran = overran;
    this.startedAt = now;
    this.idleMs = idleMs;
    this.requests = 0;
    this.ended = false;
    this.clock.afterTurn(this.end);
  }

  private readonly end = (): void => {
    this.ended = true;
  };
}
