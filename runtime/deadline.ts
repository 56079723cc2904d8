import { WeirError } from '../core/error.js';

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
  /** This clock against `performance.now()`: at its last reading, and each time that it ran on after a stop, newest first. */
  private last = { time: 0, real: performance.now() };
  private readonly restarts = [this.last];
  private tickMs = Number.POSITIVE_INFINITY;
  private timer: NodeJS.Timeout | undefined;
  private timerAt = Number.POSITIVE_INFINITY;

  /** `keepAlive`: the process does not exit while a deadline runs. */
  constructor(private readonly keepAlive: boolean = true) {}

  now(real: number = performance.now()): number {
    return this.last.time + Math.min(real - this.last.real, this.longestGapMs);
  }

  /** The time that has passed on this clock since `performance.now()` gave `realTime`. */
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
    else if (this.keepAlive) this.timer?.ref();
    return () => {
      this.running.delete(deadline);
      if (this.running.size === 0) this.timer?.unref();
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
    clearTimeout(this.timer);
    this.timer = undefined;
    this.timerAt = Number.POSITIVE_INFINITY;
  }

  private get longestGapMs(): number {
    return this.timer ? 2 * this.tickMs : 0;
  }

  private read(): number {
    const real = performance.now();
    const stopped = real - this.last.real > this.longestGapMs;
    this.last = { time: this.now(real), real };
    if (stopped && this.restarts.unshift(this.last) > KEPT_RESTARTS) this.restarts.pop();
    return this.last.time;
  }

  private arm(now: number, dueInMs: number): void {
    const ms = Math.min(dueInMs, this.tickMs);
    clearTimeout(this.timer);
    this.timerAt = now + ms;
    this.timer = setTimeout(this.tick, Math.max(1, Math.ceil(ms)));
    if (!this.keepAlive) this.timer.unref();
  }

  /** Timers fire before sockets are read, so an answer that has arrived is given the rest of the turn. */
  private readonly tick = (): void => {
    const now = this.read();
    setImmediate(() => this.expire(now));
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

export function within<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
  const deadlines = new Deadlines();
  return deadlines.within(ms, what, work).finally(() => deadlines.rest());
}
