import type { Clock, Timer } from '../../runtime/clock.js';
import { type Event, type Process, world } from './world.js';

export const EPOCH = 1_800_000_000_000;

class WorldTimer implements Timer {
  private event: Event;

  constructor(process: Process, ms: number, repeats: boolean, run: () => void) {
    const arm = () => world.at(world.now + ms / process.pace, process, fire);
    const fire = () => {
      if (repeats) this.event = arm();
      run();
    };
    this.event = arm();
  }

  cancel(): void {
    this.event.run = undefined;
  }

  keepAlive(): Timer {
    return this;
  }
}

/** The world's time and chance, as one process gets them. */
export function clockOf(owner: Process): Clock {
  const now = () => world.now * owner.pace + owner.offsetMs;
  return {
    now,
    steadyNow: () => EPOCH + now(),
    wallNow: () => Math.floor(EPOCH + now()),
    // Work takes no virtual time, so all of it is idle.
    idleMs: now,
    after: (ms, run) => new WorldTimer(owner, Math.max(1, ms), false, run),
    every: (ms, run) => new WorldTimer(owner, ms, true, run),
    afterTurn: (run) => world.at(world.now, owner, run),
    afterTick: (run) => process.nextTick(run),
    random: () => world.random(),
    uniqueId: () => (world.random() * 2 ** 32).toString(16).padStart(8, '0'),
  };
}
