import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock, Timer } from '../../runtime/clock.js';

const EPOCH = 1_800_000_000_000;

/** Time that passes only when it is told to, in whole milliseconds. */
export class ManualTime {
  now = 0;
  private readonly timers = new Set<{ at: number; fire(): void }>();
  private readonly endOfTurn: (() => void)[] = [];

  /** One process's view of this time. Its own clock reads `startMs` at first, and its ids are `name1`, `name2`. */
  clock(name: string, startMs: number): Clock {
    let ids = 0;
    return {
      now: () => startMs + this.now,
      steadyNow: () => EPOCH + this.now,
      wallNow: () => EPOCH + this.now,
      idleMs: () => this.now,
      after: (ms, run) => this.start(ms, run, false),
      every: (ms, run) => this.start(ms, run, true),
      afterTurn: (run) => this.endOfTurn.push(run),
      afterTick: (run) => process.nextTick(run),
      random: () => 0.5,
      uniqueId: () => `${name}${++ids}`,
    };
  }

  /** Resolves when nothing more happens unless time passes. */
  async idle(): Promise<void> {
    await nextTurn();
    for (let run = this.endOfTurn.shift(); run; run = this.endOfTurn.shift()) {
      run();
      await nextTurn();
    }
  }

  /** Moves on to the next timer, or to `end` if that is sooner, and fires all that are due. */
  async step(end: number): Promise<void> {
    this.now = Math.min(end, ...[...this.timers].map(({ at }) => at));
    for (const timer of this.timers) {
      if (timer.at > this.now) continue;
      timer.fire();
      await this.idle();
    }
  }

  private start(ms: number, run: () => void, repeats: boolean): Timer {
    const delay = Math.max(1, Math.ceil(ms));
    const timer = {
      at: this.now + delay,
      fire: () => {
        if (repeats) timer.at += delay;
        else this.timers.delete(timer);
        run();
      },
      cancel: () => void this.timers.delete(timer),
      keepAlive: (): Timer => timer,
    };
    this.timers.add(timer);
    return timer;
  }
}
