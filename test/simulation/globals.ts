// Gives the shipped code a world's time and chance. It takes over the whole process, so it never runs in vitest.
import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import { type Event, World } from './world.js';

export const EPOCH = 1_800_000_000_000;
export let world = new World(0);

export function enter(next: World): World {
  world = next;
  return next;
}

class Timer {
  event: Event;

  constructor(run: () => void, ms: number, repeats: boolean) {
    const process = world.current;
    const fire = () => {
      if (repeats) this.event = world.at(world.now + ms / process.pace, process, fire);
      run();
    };
    this.event = world.at(world.now + ms / process.pace, process, fire);
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

function clear(timer: Timer | undefined): void {
  if (timer) timer.event.run = undefined;
}

const now = () => world.now * world.current.pace + world.current.offsetMs;
// Work takes no virtual time, so all of it is idle.
const nodeTiming = Object.defineProperty({}, 'idleTime', { get: now });
Object.defineProperty(globalThis, 'performance', { value: { timeOrigin: EPOCH, now, nodeTiming } });
Object.assign(globalThis, {
  setTimeout: (run: (value: unknown) => void, ms: number, value: unknown) =>
    new Timer(() => run(value), Math.max(1, ms), false),
  setInterval: (run: () => void, ms: number) => new Timer(run, ms, true),
  setImmediate: (run: () => void) => new Timer(run, 0, false),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
});
Math.random = () => world.random();
Date.now = () => Math.floor(EPOCH + now());
Object.assign(crypto, {
  randomInt: (below: number) => Math.floor(world.random() * below),
  randomUUID: () => (world.random() * 2 ** 32).toString(16).padStart(8, '0'),
});
syncBuiltinESMExports();
// `connect` warns of each outage that it starts in.
process.emitWarning = () => {};
// Faults make many errors, and their stacks would take most of the time.
Error.stackTraceLimit = 0;
process.on('unhandledRejection', (error) => world.fail(`unhandled rejection: ${error}`));
