/** In checks that are unanswered. */
const WIDEST = 8192;
const NARROWEST = 512;
/** A node reads all that it is sent before it answers any, so a slow one is found out only if the window starts small. */
const FIRST = 1024;
/** What a message costs a node, in checks. */
const MESSAGE = 8;

export interface Queued {
  readonly checks: number;
  readonly askedAt: number;
}

/**
 * Bounds the checks that a node has yet to answer. Further batches wait here, where they can still be dropped uncharged.
 * It also tells a burst, whose queue drains, from an overload, whose queue keeps growing.
 */
export class SendWindow<T extends Queued> {
  private readonly queue: T[] = [];
  private size = FIRST;
  private inFlight = 0;
  private queued = 0;
  /** Since the queue was last empty: the most checks in it, when that was, and for how long it has been growing. */
  private peak = 0;
  private peakAt = 0;
  private growingMs = 0;

  constructor(private readonly timeoutMs: number) {}

  get full(): boolean {
    return this.inFlight >= this.size;
  }

  /** This client asks so much that it may itself be why the node is busy. */
  get heavy(): boolean {
    return this.inFlight + this.queued > NARROWEST;
  }

  /** The queue has been growing, and its oldest batch waiting, for half a deadline. */
  overloaded(now: number): boolean {
    const waitedMs = now - (this.queue[0]?.askedAt ?? now);
    return Math.min(this.growingMs, waitedMs) > this.timeoutMs / 2;
  }

  add(batch: T, now: number): void {
    if (this.queue.push(batch) === 1) {
      this.peak = this.growingMs = 0;
      this.peakAt = now;
    }
    this.queued += batch.checks;
    if (this.queued <= this.peak) return;
    // The calm before a burst is not growth.
    this.growingMs += Math.min(now - this.peakAt, this.timeoutMs / 8);
    this.peak = this.queued;
    this.peakAt = now;
  }

  /** For a batch that the node has turned away. */
  putBack(batch: T): void {
    this.queue.unshift(batch);
    this.queued += batch.checks;
  }

  /** Takes the oldest batch out of the queue. */
  next(): T | undefined {
    const batch = this.queue.shift();
    this.queued -= batch?.checks ?? 0;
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
}
