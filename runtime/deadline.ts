import { WeirError } from '../core/error.js';
import { type Clock, systemClock, type Timer } from './clock.js';

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS: number = 2 ** 31 - 1;

/** The timer fires this often in one deadline. A gap of over two ticks is a stall, and counts as two. */
const TICKS = 16;
const SHORTEST_TICK_MS = 5;
/** Enough to look back over a whole deadline. */
const KEPT_RESTARTS = 2 * TICKS;

interface Deadline {
  readonly dueAt: number;
  expire(): void;
}

/**
 * Deadlines on a clock that runs only while this process is listening for an answer. It stops while the event loop is
 * blocked or the process is paused, since nobody else is to blame for that time. All share one timer.
 */
export class Deadlines {
  private readonly running = new Set<Deadline>();
  /** This clock against `Clock.now`: at its last reading, and each time that it ran on after a stop, newest first. */
  private last: { time: number; real: number };
  private readonly restarts: { time: number; real: number }[];
  private tickMs = Number.POSITIVE_INFINITY;
  private timer: Timer | undefined;
  private timerAt = Number.POSITIVE_INFINITY;

  /** `keepAlive`: the process does not exit while a deadline runs. */
  constructor(
    private readonly keepAlive: boolean = true,
    private readonly clock: Clock = systemClock,
  ) {
    this.last = { time: 0, real: clock.now() };
    this.restarts = [this.last];
  }

  now(real: number = this.clock.now()): number {
    return this.last.time + Math.min(real - this.last.real, this.longestGapMs);
  }

  /** The time that has passed on this clock since `Clock.now` gave `realTime`. */
  since(realTime: number): number {
    const now = this.now();
    let then = now;
    for (const { time, real } of this.restarts) {
      if (real <= realTime) return now - Math.min(then, time + realTime - real);
      then = time;
    }
    return now - then;
  }

  /** Runs `expire` after `ms`, unless the function returned is called first. `ms` may be the rest of `wholeMs`. */
  start(ms: number, expire: () => void, wholeMs: number = ms): () => void {
    const tickMs = Math.max(SHORTEST_TICK_MS, wholeMs / TICKS);
    if (this.timer === undefined || tickMs < this.tickMs) this.read();
    this.tickMs = Math.min(this.tickMs, tickMs);
    const now = this.now();
    const deadline = { dueAt: now + ms, expire };
    this.running.add(deadline);
    if (now + Math.min(ms, tickMs) < this.timerAt) this.arm(now, ms);
    else if (this.keepAlive) this.timer?.keepAlive(true);
    return () => {
      this.running.delete(deadline);
      if (this.running.size === 0) this.timer?.keepAlive(false);
    };
  }

  within<T>(ms: number, what: string, work: Promise<T>, wholeMs: number = ms): Promise<T> {
    return new Promise((resolve, reject) => {
      const expire = (): void => reject(new WeirError('unavailable', `${what} did not answer in time`));
      work.then(resolve, reject).then(this.start(ms, expire, wholeMs));
    });
  }

  /** Stops the timer, which otherwise outlasts the deadlines that were cancelled. */
  rest(): void {
    this.timer?.cancel();
    this.timer = undefined;
    this.timerAt = Number.POSITIVE_INFINITY;
  }

  private get longestGapMs(): number {
    return this.timer ? 2 * this.tickMs : 0;
  }

  private read(): number {
    const real = this.clock.now();
    const stopped = real - this.last.real > this.longestGapMs;
    this.last = { time: this.now(real), real };
    if (stopped && this.restarts.unshift(this.last) > KEPT_RESTARTS) this.restarts.pop();
    return this.last.time;
  }

  private arm(now: number, dueInMs: number): void {
    const ms = Math.min(dueInMs, this.tickMs);
    this.timer?.cancel();
    this.timerAt = now + ms;
    this.timer = this.clock.after(Math.max(1, Math.ceil(ms)), this.tick).keepAlive(this.keepAlive);
  }

  /** Timers fire before sockets are read, so an answer that has arrived is given the rest of the turn. */
  private readonly tick = (): void => {
    const now = this.read();
    this.clock.afterTurn(() => this.expire(now));
  };

  private expire(asOf: number): void {
    let next = Number.POSITIVE_INFINITY;
    for (const deadline of this.running) {
      if (deadline.dueAt > asOf) {
        next = Math.min(next, deadline.dueAt);
      } else {
        this.running.delete(deadline);
        deadline.expire();
      }
    }
    const now = this.read();
    if (this.running.size > 0) this.arm(now, next - now);
    else this.rest();
  }
}

export function within<T>(ms: number, what: string, work: Promise<T>, clock: Clock = systemClock): Promise<T> {
  const deadlines = new Deadlines(true, clock);
  return deadlines.within(ms, what, work).finally(() => deadlines.rest());
}
