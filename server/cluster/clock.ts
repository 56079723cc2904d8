import { EventEmitter } from 'node:events';
import { type Clock, systemClock } from '../../runtime/clock.js';

/** A smaller correction is drift or jitter. A larger one means that a clock was wrong. */
const STEP_MS = 1000;

/**
 * The time in records that nodes share, such as bans and breaker states. It is Redis's, where there is a Redis.
 * It emits `step` when it has jumped.
 */
export class ClusterClock extends EventEmitter<{ step: [byMs: number] }> {
  private offsetMs = 0;

  /** Until it has heard Redis, a node that shares records `followsWall`: it may have started before that was set. */
  constructor(
    private followsWall: boolean = false,
    private readonly local: Clock = systemClock,
  ) {
    super();
  }

  now(): number {
    return this.at(this.local.steadyNow());
  }

  /** What this clock makes of a reading of `steadyNow`. */
  at(steady: number): number {
    if (this.followsWall) this.checkWall();
    return steady + this.offsetMs;
  }

  /**
   * Takes a reading of the store's clock, from an answer that has just come after `roundTripMs`. The store read it at
   * some moment of that trip, so this clock moves only as far as it must to agree, and a slow answer moves nothing.
   */
  follow(storeTime: number, roundTripMs: number): void {
    this.followsWall = false;
    const least = storeTime - this.local.steadyNow();
    // The store may have rounded down to a whole millisecond.
    const most = least + roundTripMs + 1;
    this.set(Math.min(most, Math.max(least, this.offsetMs)));
  }

  private checkWall(): void {
    const before = this.local.steadyNow();
    const wall = this.local.wallNow();
    // Read on both sides, so that a pause of the process is not taken for a step.
    const after = this.local.steadyNow();
    if (wall - after > this.offsetMs + STEP_MS || wall - before < this.offsetMs - STEP_MS) this.set(wall - after);
  }

  private set(offsetMs: number): void {
    const byMs = offsetMs - this.offsetMs;
    this.offsetMs = offsetMs;
    if (Math.abs(byMs) > STEP_MS) this.emit('step', byMs);
  }
}
