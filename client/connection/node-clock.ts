/** Two steady clocks drift apart by less than this part of the time that passes. */
const DRIFT = 0.001;

/**
 * Tells the time on a node's clock, so that a request can carry its deadline. Its estimate may be late, and is never
 * early.
 */
export class NodeClock {
  private offsetMs = Number.POSITIVE_INFINITY;
  private readAt = 0;

  /** The node read `time` no sooner than our `askedAt`. A node that tells no time gives 0. */
  follow(time: number, askedAt: number): void {
    if (time === 0 || time - askedAt > this.offsetAt(askedAt)) return;
    this.offsetMs = time - askedAt;
    this.readAt = askedAt;
  }

  /** 0 while it is unknown. */
  timeAt(ours: number): number {
    return this.offsetMs === Number.POSITIVE_INFINITY ? 0 : ours + this.offsetAt(ours);
  }

  private offsetAt(ours: number): number {
    return this.offsetMs + Math.abs(ours - this.readAt) * DRIFT;
  }
}
