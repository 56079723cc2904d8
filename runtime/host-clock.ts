import { scheduler } from 'node:timers/promises';
import { type Clock, systemClock, type Timer } from './clock.js';

/** A real turn of the event loop. Fake timers replace `setImmediate`, and leave this alone. */
export function nextTurn(): Promise<void> {
  return scheduler.yield();
}

/**
 * node:test marks its fake `Date` with `isMock`, and Jest and Vitest theirs with `clock`. A fake one is read in place of
 * `performance`, which not all of them fake, and which `setSystemTime` does not move.
 */
function isFake(date: DateConstructor): boolean {
  return 'isMock' in date || 'clock' in date;
}

/** `clear` is taken when the timer is set, since fake timers may come or go before it is cancelled. */
function timerOf(timeout: NodeJS.Timeout, clear: typeof clearTimeout): Timer {
  const timer: Timer = {
    cancel: () => clear(timeout),
    keepAlive: (keep) => {
      // Some fake timers are plain numbers.
      timeout[keep ? 'ref' : 'unref']?.();
      return timer;
    },
  };
  return timer;
}

/**
 * The clock of the process that embeds a node, which may be a test with fake timers. Time and timers follow those.
 * What waits only for the end of a turn does not, so a call is answered while they stand still.
 */
export class HostClock implements Clock {
  private readonly origin = Date.now();
  private elapsedMs = 0;
  /** Where time was last read from, and what it said. */
  private source: object | undefined;
  private reading = 0;

  /** It goes on from where it was when fake timers are installed or removed. */
  now(): number {
    const source: { now(): number } = isFake(Date) ? Date : performance;
    const reading = source.now();
    if (source === this.source && reading > this.reading) this.elapsedMs += reading - this.reading;
    this.source = source;
    this.reading = reading;
    return this.elapsedMs;
  }

  steadyNow(): number {
    return this.origin + this.now();
  }

  wallNow(): number {
    return Date.now();
  }

  idleMs(): number {
    return performance.nodeTiming?.idleTime ?? this.now();
  }

  after(ms: number, run: () => void): Timer {
    return timerOf(setTimeout(run, ms), clearTimeout);
  }

  every(ms: number, run: () => void): Timer {
    return timerOf(setInterval(run, ms), clearInterval).keepAlive(false);
  }

  afterTurn(run: () => void): void {
    nextTurn().then(run);
  }

  /** Jest fakes `nextTick` and `queueMicrotask`. */
  afterTick(run: () => void): void {
    Promise.resolve().then(run);
  }

  readonly random: Clock['random'] = systemClock.random;
  readonly uniqueId: Clock['uniqueId'] = systemClock.uniqueId;
}
