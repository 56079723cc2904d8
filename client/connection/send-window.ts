import { type Clock, systemClock } from '../../runtime/clock.js';

/** The window's bounds, in unanswered checks. */
const WIDEST = 8192;
const NARROWEST = 512;
/** A node reads all that it is sent before it answers any, so a slow one is found out only if the window starts small. */
const FIRST = 1024;
/** What a message itself costs a node, as a number of checks. */
const MESSAGE = 8;
/** The queue counts as growing only past this multiple of its peak, which a trickle of calls behind a burst does not reach. */
const GROWTH = 1.03;

/**
 * Bounds the checks that a node has yet to answer. Further batches wait here, where they can still be dropped uncharged.
 * It also tells a burst, whose queue drains, from an overload, whose queue keeps growing.
 */
export class SendWindow<T extends { readonly checks: number }> {
  private readonly queue: T[] = [];
  private size = FIRST;
  private inFlight = 0;
  private queued = 0;
  /** Since the queue was last empty: its start, the checks that have left it, its peak, and how long it has grown. */
  private trend = { since: 0, drained: 0, peak: 0, peakAt: 0, growingMs: 0 };
  private measuring = false;
  /** By `Clock.now`, since `now` stands still while nothing is asked. */
  private overloadedUntil = 0;

  constructor(
    private readonly timeoutMs: number,
    private readonly now: () => number,
    private readonly clock: Clock = systemClock,
  ) {}

  get full(): boolean {
    return this.inFlight >= this.size;
  }

  /** This client asks so much that it may itself be why the node is busy. */
  get heavy(): boolean {
    return this.inFlight + this.queued > NARROWEST;
  }

  /** A batch has been turned away within the last deadline. */
  get overloaded(): boolean {
    return this.clock.now() < this.overloadedUntil;
  }

  /** Whether to turn a batch away. That starts once a queue that keeps growing would take half a deadline to drain. */
  refuses(): boolean {
    if (!this.full) return false;
    if (!this.overloaded) {
      const { since, drained, growingMs } = this.trend;
      const drainMs = (this.queued * (this.now() - since)) / (drained + 1);
      if (growingMs <= this.timeoutMs / 4 || drainMs <= this.timeoutMs / 2) return false;
      // Deciding the whole queue without the node may outlast the overload's timeout, so it is renewed afterwards.
      this.clock.afterTurn(this.stayOverloaded);
    }
    this.stayOverloaded();
    return true;
  }

  add(batch: T): void {
    this.queue.push(batch);
    this.count(batch);
  }

  /** For a batch that the node has turned away. */
  putBack(batch: T): void {
    this.queue.unshift(batch);
    this.count(batch);
  }

  /** Takes the oldest batch out of the queue. */
  next(): T | undefined {
    const batch = this.queue.shift();
    this.queued -= batch?.checks ?? 0;
    this.trend.drained += batch?.checks ?? 0;
    return batch;
  }

  remove(batch: T): void {
    const place = this.queue.indexOf(batch);
    if (place < 0) return;
    this.queue.splice(place, 1);
    this.queued -= batch.checks;
  }

  sent(checks: number): void {
    this.inFlight += checks + MESSAGE;
  }

  /** A node that is slow to answer is sent less at a time. Any other is sent more, if there is more to send. */
  answered(checks: number, roundTripMs: number): void {
    const weight = checks + MESSAGE;
    this.inFlight -= weight;
    const growth = this.queue.length === 0 ? 0 : roundTripMs < this.timeoutMs / 8 ? weight : weight / 8;
    const change = roundTripMs > this.timeoutMs / 2 ? -weight : growth;
    this.size = Math.max(NARROWEST, Math.min(WIDEST, this.size + change));
  }

  private count({ checks }: T): void {
    if (this.queue.length === 1) {
      const since = this.now();
      this.trend = { since, drained: 0, peak: 0, peakAt: since, growingMs: 0 };
    }
    this.queued += checks;
    if (!this.measuring) this.clock.afterTurn(this.measure);
    this.measuring = true;
  }

  /** Notes once a turn whether the queue grew. One turn adds little to `growingMs`, so a few bursts are no overload. */
  private readonly measure = (): void => {
    const { trend } = this;
    this.measuring = false;
    if (this.queued <= trend.peak * GROWTH) return;
    const now = this.now();
    trend.growingMs += Math.min(now - trend.peakAt, this.timeoutMs / 16);
    trend.peak = this.queued;
    trend.peakAt = now;
  };

  private readonly stayOverloaded = (): void => {
    this.overloadedUntil = this.clock.now() + this.timeoutMs;
  };
}
