import { steadyNow } from '../../client/clock.js';

/** The time in records that nodes share, such as bans and breaker states. It is Redis's, where there is a Redis. */
export class ClusterClock {
  private offsetMs = 0;

  now(): number {
    return steadyNow() + this.offsetMs;
  }

  /** Takes a reading of the store's clock, from an answer that has just come after `roundTripMs`. */
  follow(storeTime: number, roundTripMs: number): void {
    this.offsetMs = storeTime + roundTripMs / 2 - steadyNow();
  }
}
