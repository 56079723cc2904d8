import { randomUUID } from 'node:crypto';

export interface Timer {
  cancel(): void;
  /** Whether it keeps the process alive. */
  keepAlive(keep: boolean): Timer;
}

/** Time, timers and random numbers, as a client or a node gets them. Tests and the simulation give their own. */
export interface Clock {
  /** Milliseconds from any start. It never steps. */
  now(): number;
  /** Near wall-clock time, in milliseconds, but it never steps. */
  steadyNow(): number;
  /** The wall clock, which may be set. */
  wallNow(): number;
  /** How long the event loop has had nothing to do, in all. */
  idleMs(): number;
  /** It keeps the process alive. */
  after(ms: number, run: () => void): Timer;
  /** It does not keep the process alive. */
  every(ms: number, run: () => void): Timer;
  /** At the end of this turn of the event loop, once sockets have been read. */
  afterTurn(run: () => void): void;
  /** As soon as the running code has returned. */
  afterTick(run: () => void): void;
  /** From 0 up to 1. */
  random(): number;
  uniqueId(): string;
}

class SystemTimer implements Timer {
  constructor(private readonly timeout: NodeJS.Timeout) {}

  cancel(): void {
    clearTimeout(this.timeout);
  }

  keepAlive(keep: boolean): Timer {
    if (keep) this.timeout.ref();
    else this.timeout.unref();
    return this;
  }
}

const ORIGIN: number = performance.timeOrigin;

export function steadyNow(): number {
  return ORIGIN + performance.now();
}

export const systemClock: Clock = {
  now: () => performance.now(),
  steadyNow,
  wallNow: () => Date.now(),
  idleMs: () => performance.nodeTiming.idleTime,
  after: (ms, run) => new SystemTimer(setTimeout(run, ms)),
  every: (ms, run) => new SystemTimer(setInterval(run, ms).unref()),
  afterTurn: (run) => void setImmediate(run),
  afterTick: (run) => process.nextTick(run),
  random: () => Math.random(),
  uniqueId: () => randomUUID(),
};
