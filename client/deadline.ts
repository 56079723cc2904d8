import { WeirError } from '../core/error.js';

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS: number = 2 ** 31 - 1;

interface Deadline {
  readonly dueAt: number;
  expire(): void;
}

/** Deadlines that share one timer, since few are ever reached. They keep the process alive while any runs. */
export class Deadlines {
  private readonly running = new Set<Deadline>();
  private timer: NodeJS.Timeout | undefined;
  private timerAt = Number.POSITIVE_INFINITY;

  /** Runs `expire` after `ms`, unless the function returned is called first. */
  start(ms: number, expire: () => void): () => void {
    const deadline = { dueAt: performance.now() + ms, expire };
    this.running.add(deadline);
    if (deadline.dueAt < this.timerAt) this.arm(deadline.dueAt);
    else this.timer?.ref();
    return () => {
      this.running.delete(deadline);
      if (this.running.size === 0) this.timer?.unref();
    };
  }

  within<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const cancel = this.start(ms, () => reject(new WeirError('unavailable', `${what} did not answer in time`)));
      work.then(resolve, reject).then(cancel);
    });
  }

  /** Stops the timer, which otherwise outlasts the deadlines that were cancelled. */
  rest(): void {
    clearTimeout(this.timer);
    this.timerAt = Number.POSITIVE_INFINITY;
  }

  /** After a stall of this process, timers fire before sockets are read, so one more turn is given to an answer. */
  private arm(at: number): void {
    clearTimeout(this.timer);
    this.timerAt = at;
    this.timer = setTimeout(
      () => {
        const now = performance.now();
        setImmediate(() => this.expire(now));
      },
      Math.max(1, Math.ceil(at - performance.now())),
    );
  }

  private expire(now: number): void {
    let next = Number.POSITIVE_INFINITY;
    for (const deadline of this.running) {
      if (deadline.dueAt > now) {
        next = Math.min(next, deadline.dueAt);
      } else {
        this.running.delete(deadline);
        deadline.expire();
      }
    }
    this.rest();
    if (this.running.size > 0) this.arm(next);
  }
}

export function within<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
  const deadlines = new Deadlines();
  return deadlines.within(ms, what, work).finally(() => deadlines.rest());
}
