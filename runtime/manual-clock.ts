import { type Clock, systemClock, type Timer } from './clock.js';
import { nextTurn } from './host-clock.js';

/** A repeating timer may run late by this part of the time to the nearer end of an advance. */
const LATENESS = 1 / 16;
/** A caller that never stops calling must not hold time still. */
const MAX_TURNS_A_STEP = 100;

interface Scheduled {
  dueAt: number;
  /** Undefined if it runs once. */
  readonly everyMs: number | undefined;
  readonly run: () => void;
}

/**
 * Stands still until it is advanced. A one-off timer runs at its exact time. Repeating ones, which sweep and renew,
 * run less often in the middle of a long advance, so a month takes hundreds of steps and not millions.
 */
export class ManualClock implements Clock {
  private readonly origin = Date.now();
  private elapsedMs = 0;
  private readonly timers = new Set<Scheduled>();
  /** Callbacks that wait for the end of a turn. */
  private waiting = 0;
  private advancing = Promise.resolve();

  /** Resolves once all that fell due has run. Calls that overlap take turns. */
  advance(ms: number): Promise<void> {
    const done = this.advancing.then(() => this.run(ms));
    this.advancing = done.catch(() => {});
    return done;
  }

  now(): number {
    return this.elapsedMs;
  }

  steadyNow(): number {
    return this.origin + this.elapsedMs;
  }

  wallNow(): number {
    return Math.floor(this.steadyNow());
  }

  /** Work takes none of this clock's time. */
  idleMs(): number {
    return this.elapsedMs;
  }

  after(ms: number, run: () => void): Timer {
    return this.schedule(ms, undefined, run);
  }

  every(ms: number, run: () => void): Timer {
    return this.schedule(ms, ms, run);
  }

  afterTurn(run: () => void): void {
    this.waiting++;
    nextTurn().then(() => {
      this.waiting--;
      run();
    });
  }

  afterTick(run: () => void): void {
    Promise.resolve().then(run);
  }

  readonly random: Clock['random'] = systemClock.random;
  readonly uniqueId: Clock['uniqueId'] = systemClock.uniqueId;

  private schedule(ms: number, everyMs: number | undefined, run: () => void): Timer {
    // As in Node, no timer is shorter than a millisecond.
    const scheduled = { dueAt: this.elapsedMs + Math.max(1, ms), everyMs, run };
    this.timers.add(scheduled);
    const timer: Timer = { cancel: () => void this.timers.delete(scheduled), keepAlive: () => timer };
    return timer;
  }

  private async run(ms: number): Promise<void> {
    const from = this.elapsedMs;
    const to = from + ms;
    await this.settle();
    while (this.elapsedMs < to) {
      const nextRepeatAt = this.elapsedMs + Math.min(this.elapsedMs - from, to - this.elapsedMs) * LATENESS;
      let next = to;
      for (const { dueAt, everyMs } of this.timers) {
        next = Math.min(next, everyMs === undefined ? dueAt : Math.max(dueAt, nextRepeatAt));
      }
      this.elapsedMs = next;
      this.runDue();
      await this.settle();
    }
  }

  private runDue(): void {
    const due = [...this.timers].filter(({ dueAt }) => dueAt <= this.elapsedMs).sort((a, b) => a.dueAt - b.dueAt);
    for (const timer of due) {
      if (!this.timers.has(timer)) continue;
      if (timer.everyMs === undefined) this.timers.delete(timer);
      else timer.dueAt = this.elapsedMs + timer.everyMs;
      timer.run();
    }
  }

  /** Lets the messages under way arrive, and those that they cause. */
  private async settle(): Promise<void> {
    let turns = 0;
    do await nextTurn();
    while (this.waiting > 0 && ++turns < MAX_TURNS_A_STEP);
  }
}
