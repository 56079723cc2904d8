/** The calls that ended since one instant. */
export class Sample {
  calls = 0;
  successes = 0;
  fastestMs: number = Number.POSITIVE_INFINITY;
  /** Calls that found no room. */
  blocked = 0;
  private sumMs = 0;
  private sumInFlight = 0;
  private sumOfSquares = 0;

  constructor(readonly start: number) {}

  add(latencyMs: number, succeeded: boolean, inFlight: number): void {
    this.calls++;
    this.sumInFlight += inFlight;
    if (succeeded) this.successes++;
    if (latencyMs < this.fastestMs) this.fastestMs = latencyMs;
    this.sumMs += latencyMs;
    this.sumOfSquares += latencyMs * latencyMs;
  }

  /** Never 0, since it divides. */
  get meanMs(): number {
    return Math.max(this.sumMs / this.calls, 0.001);
  }

  /** The latency that the calls in flight imply, by Little's law. Unlike the mean, it counts slow calls not yet back. */
  impliedMs(now: number): number {
    return ((this.sumInFlight / this.calls) * (now - this.start)) / this.calls;
  }

  /** The variance of the latencies over the square of their mean. */
  get noise(): number {
    return Math.max(0, this.sumOfSquares / this.calls / this.meanMs ** 2 - 1);
  }
}
