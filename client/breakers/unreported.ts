import type { BreakerId, Outcomes } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';

/** The outcomes on one key since its last report. */
export class Unreported {
  /** The reporter has this key on its list. */
  noted = false;
  refused = 0;
  private successes = 0;
  private failures = 0;
  private slow = 0;
  private streak = 0;
  private succeededAt = 0;
  private first = true;

  constructor(private readonly clock: Clock) {}

  /** True if the owner should hear of it at once: it is a failure, a slow call, or this client's first call on the key. */
  add(success: boolean, slow: boolean): boolean {
    if (success) {
      // The clock is costly, and where calls are this frequent the time of a recent one will do.
      if (this.successes < 8 || this.successes % 32 === 0) this.succeededAt = this.clock.now();
      this.successes++;
      this.streak = 0;
    } else {
      this.failures++;
      this.streak++;
    }
    if (slow) this.slow++;
    const urgent = !success || slow || this.first;
    this.first = false;
    return urgent;
  }

  forget(): void {
    this.successes = this.failures = this.slow = this.streak = 0;
  }

  take(breaker: BreakerId, open: boolean, now: number): Outcomes {
    const { successes, failures, slow, refused, streak } = this;
    this.forget();
    this.refused = 0;
    this.noted = false;
    const successAgeMs = successes > 0 ? Math.max(0, now - this.succeededAt) : 0;
    return { breaker, successes, failures, slow, refused, streak, successAgeMs, probe: '', open };
  }
}
