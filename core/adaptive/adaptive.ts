import { Sample } from './sample.js';
import type { SlotOutcome } from './spec.js';

const UNLIMITED = Number.POSITIVE_INFINITY;
/** The limit over the capacity. The excess keeps the dependency busy, and finds any capacity that it gains. */
const GAIN = 1.4;
/** The limit over the capacity while the unloaded latency is measured again. */
const DRAIN_GAIN = 0.7;
/** Two measurements agree if they differ by less than this part, or than noise explains. */
const AGREEMENT = 0.17;
/** Latency of this many times the unloaded one means a queue, or a slower dependency. */
const CONGESTED = 2;
/** Up to this many extra calls in flight are never taken for a queue. */
const SLACK = 10;

// A sample is one measurement of latency and rate. Noise is how widely its latencies vary: see `Sample.noise`.
const FEWEST_CALLS = 16;
const MOST_CALLS = 1000;
/** Calls in a sample for each unit of noise. This puts its mean within about 7%. */
const CALLS_PER_NOISE = 200;
/** Noise is averaged over this many calls. */
const MEMORY_CALLS = 2000;
const WIDE_NOISE = 0.7;
const STEADY_NOISE = 0.1;
const SHORTEST_SAMPLE_MS = 10;
const LONG_SAMPLE_MS = 400;
/** The capacity is the best of this many samples. */
const RATE_SAMPLES = 3;
/** After this many samples with room to spare, the limit goes. */
const CALM_SAMPLES = 20;
/** Calls in flight that grow for this many samples are a queue. */
const GROWTH_SAMPLES = 4;

// A drain cuts the limit until the dependency's queue is empty, to measure the unloaded latency again.
const SHORTEST_DRAIN_MS = 100;
/** From one drain to the next, while an overload lasts. */
const SHORTEST_PERIOD_MS = 4096;
const MOST_DRAINS_IN_A_ROW = 5;

/**
 * Finds how many calls a dependency serves at once: its best recent delivery rate times its unloaded latency.
 * There is no limit until a queue shows. The unloaded latency is the lowest mean of a sample, not the fastest call,
 * so noise and cache hits do not shrink it. Times are milliseconds since the epoch.
 */
export class AdaptiveLimit {
  limit: number = UNLIMITED;
  private sample: Sample | undefined;
  private draining = false;
  /** A drain has begun, but calls from before it may still be queued. */
  private emptying = false;
  private unloadedMs: number = UNLIMITED;
  private calls = 0;
  private noise = 0;
  /** Successes a millisecond, in the last samples. */
  private rates: number[] = [];
  private lastSampleOverloaded = false;
  /** Only a drain tells a queue from a slower dependency, so between drains the limit falls no further. */
  private floor = 0;
  private drains = 0;
  private periodMs = SHORTEST_PERIOD_MS;
  private nextDrain = 0;
  private calmSamples = 0;
  private growthSamples = 0;
  private mostInFlight = 0;
  /** Slow calls in a row. */
  private slowRun = 0;
  /** The fastest call of the last drain. */
  private fastestMs = 0;

  /** A call found no room. */
  noteFull(): void {
    if (this.sample !== undefined && this.limit !== UNLIMITED) this.sample.blocked++;
  }

  /** A call has ended, leaving `inFlight` others. */
  record(outcome: SlotOutcome, startedAt: number, now: number, inFlight: number): void {
    // An error may come back at once, which says nothing of how long the work takes.
    if (outcome === 'failure' || outcome === 'ignored') return;
    this.sample ??= new Sample(startedAt);
    const sample = this.sample;
    if (this.emptying) {
      // The queue is gone once a call made after the cut is back. From then on all count, or slow ones would be missed.
      if (startedAt < sample.start) return;
      this.emptying = false;
      this.sample = new Sample(now);
      return;
    }
    // A timeout hides the true latency, which may be far longer.
    const hidden = outcome === 'timeout' && !this.draining && this.unloadedMs !== UNLIMITED;
    sample.add(
      Math.max(now - startedAt, hidden ? (CONGESTED + 1) * this.unloadedMs : 0),
      outcome === 'success',
      inFlight,
    );
    this.slowRun = now - startedAt > GAIN * this.unloadedMs ? this.slowRun + 1 : 0;
    if (this.limit === UNLIMITED && this.isPilingUp(now - startedAt, inFlight)) {
      // With no limit yet, the queue would keep growing until the sample ended, so drain now.
      this.noteRate(sample, now);
      this.drain(now);
      return;
    }
    if (now >= this.nextDrain && !this.draining) {
      this.scheduleDrain(now);
      if (this.lastSampleOverloaded || sample.blocked > FEWEST_CALLS) {
        // At once, not when this sample ends, to keep in step with other clients.
        this.drain(now);
        return;
      }
    }
    if (this.isComplete(sample, now)) this.endSample(sample, inFlight, now);
  }

  private endSample(sample: Sample, inFlight: number, now: number): void {
    this.sample = new Sample(now);
    this.calls += sample.calls;
    this.noise += (sample.noise - this.noise) * Math.min(1, sample.calls / Math.min(this.calls, MEMORY_CALLS));
    if (this.draining) {
      this.endDrain(sample, now);
      return;
    }
    this.noteRate(sample, now);
    // The first calls to end are the fast ones, so where latency varies widely the first means are too low.
    const early = this.limit === UNLIMITED && this.calls < MEMORY_CALLS && sample.noise > WIDE_NOISE;
    if (early || this.unloadedMs === UNLIMITED) this.unloadedMs = sample.meanMs;
    else if (Math.max(sample.meanMs, sample.impliedMs(now) / (1 + AGREEMENT)) < this.unloadedMs) {
      this.unloadedMs += (sample.meanMs - this.unloadedMs) * (this.differs(sample) ? 1 : this.trust(sample) / 4);
    }
    if (this.limit === UNLIMITED) this.lookForQueue(sample, inFlight, now);
    else this.followCapacity(sample);
  }

  private noteRate(sample: Sample, now: number): void {
    this.rates = [sample.successes / (now - sample.start), ...this.rates.slice(0, RATE_SAMPLES - 1)];
  }

  private isComplete(sample: Sample, now: number): boolean {
    if (sample.calls < FEWEST_CALLS) return false;
    const shortestMs = this.draining ? Math.max(SHORTEST_DRAIN_MS, 2 * sample.meanMs) : sample.meanMs;
    if (now - sample.start < Math.max(shortestMs, SHORTEST_SAMPLE_MS)) return false;
    if (!this.draining && (this.unloadedMs === UNLIMITED || this.isAllSlow(sample))) return true;
    // A limit that is too low must not last until enough calls have trickled through it.
    const overdue =
      now - sample.start > Math.max(LONG_SAMPLE_MS, 8 * sample.meanMs) && sample.calls >= 2 * FEWEST_CALLS;
    return (overdue && sample.blocked > 0) || this.trust(sample) === 1;
  }

  /** From 0 to 1: the part that a sample has of the calls that a good mean needs. */
  private trust(sample: Sample): number {
    return Math.min(1, sample.calls / Math.min(MOST_CALLS, CALLS_PER_NOISE * Math.max(this.noise, sample.noise)));
  }

  private differs(sample: Sample): boolean {
    return (
      Math.abs(sample.meanMs / this.unloadedMs - 1) > Math.max(AGREEMENT, 3 * Math.sqrt(this.noise / sample.calls))
    );
  }

  /** A standing queue delays even the fastest call; noise does not. */
  private isAllSlow(sample: Sample): boolean {
    return sample.fastestMs > GAIN * this.unloadedMs && sample.meanMs > CONGESTED * this.unloadedMs;
  }

  /** Where latency is steady, a short run of slow calls is proof enough of a queue. */
  private isPilingUp(latencyMs: number, inFlight: number): boolean {
    if (this.slowRun < FEWEST_CALLS || this.noise > STEADY_NOISE || this.sample!.calls < FEWEST_CALLS) return false;
    return latencyMs > CONGESTED * this.unloadedMs && inFlight > CONGESTED * this.capacity + SLACK;
  }

  private get capacity(): number {
    return Math.max(...this.rates) * this.unloadedMs;
  }

  /** While there is no limit. */
  private lookForQueue(sample: Sample, inFlight: number, now: number): void {
    if (sample.meanMs <= CONGESTED * this.unloadedMs) {
      this.growthSamples = 0;
      this.mostInFlight = 0;
    } else if (inFlight > CONGESTED * this.capacity + SLACK) {
      // Where some calls skip the queue, it shows only as calls in flight that keep growing.
      if (inFlight > this.mostInFlight + 3 * Math.sqrt(inFlight)) {
        this.growthSamples++;
        this.mostInFlight = inFlight;
      }
      if (this.isAllSlow(sample) || this.growthSamples >= GROWTH_SAMPLES) this.drain(now);
    }
  }

  /** While there is a limit. It goes once the overload is over. */
  private followCapacity(sample: Sample): void {
    const load = sample.meanMs / this.unloadedMs;
    this.calmSamples = sample.blocked > 0 || load > CONGESTED ? 0 : this.calmSamples + 1;
    this.lastSampleOverloaded = sample.blocked > sample.calls / 20 || load > CONGESTED;
    if (this.calmSamples >= CALM_SAMPLES) this.limit = UNLIMITED;
    else if (load > GAIN && this.isStarved(sample)) this.raiseUnloadedLatency(sample);
    else if (load > GAIN) this.limit = Math.min(this.limit, Math.max(this.floor, this.target()));
    else if (sample.blocked > 0) this.limit = Math.max(this.target(), Math.ceil(this.limit * Math.sqrt(GAIN / load)));
  }

  /** Whether the last drain met too few slow calls, and so set too low a limit: calls are refused, yet none is queued. */
  private isStarved(sample: Sample): boolean {
    const unqueued = sample.fastestMs < (1 + AGREEMENT) * this.fastestMs;
    return sample.blocked > 0 && this.noise > WIDE_NOISE && this.limit <= 2 * this.floor + 1 && unqueued;
  }

  private raiseUnloadedLatency(sample: Sample): void {
    this.unloadedMs = Math.min(sample.meanMs, CONGESTED * this.unloadedMs);
    this.limit = Math.max(this.limit, this.target());
    this.floor = Math.floor(this.limit / 2);
  }

  /** The half call is a larger part of a small limit than of a large one, so over time clients' shares even out. */
  private target(): number {
    return Math.max(2, Math.ceil(GAIN * this.capacity + 0.5));
  }

  private drain(now: number): void {
    this.sample = new Sample(now);
    this.draining = true;
    this.emptying = true;
    this.growthSamples = 0;
    this.mostInFlight = 0;
    this.limit = Math.min(this.limit, Math.max(1, Math.floor(DRAIN_GAIN * this.rates[0]! * this.unloadedMs)));
  }

  private endDrain(sample: Sample, now: number): void {
    // By chance a short sample may hold no slow call. Too low a latency would starve the dependency; too high a one
    // is corrected by the next samples.
    const change = Math.max(sample.meanMs / this.unloadedMs - 1, -1 / (1 + this.noise * 4));
    const changed = this.differs(sample);
    this.unloadedMs *= 1 + change * (changed ? 1 : Math.sqrt(this.trust(sample)));
    // A queue may still be emptying.
    if (changed && ++this.drains < MOST_DRAINS_IN_A_ROW) {
      this.drain(now);
      return;
    }
    this.draining = false;
    this.fastestMs = sample.fastestMs;
    this.drains = 0;
    this.lastSampleOverloaded = false;
    this.calmSamples = 0;
    this.rates = [Math.max(this.rates[0]!, sample.successes / (now - sample.start))];
    this.limit = this.target();
    this.floor = Math.floor(this.limit / 2);
    this.periodMs = 2 ** Math.ceil(Math.log2(Math.max(SHORTEST_PERIOD_MS, 8 * (now - sample.start))));
    this.scheduleDrain(now);
  }

  /** A shared queue empties only if all clients drain together, so they do it at multiples of the period. */
  private scheduleDrain(now: number): void {
    this.nextDrain = (Math.floor(now / this.periodMs) + 1) * this.periodMs;
  }
}
