// A node's clock starts from the wall clock and never steps. So two runs disagree if the wall clock was set between
// their starts, and saved times must be moved from the one clock to the other.
import { readFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { steadyNow } from '../../runtime/clock.js';

/** Two runs' clocks that are closer than this count as one. */
const TOLERANCE_MS = 100;

/** One moment, on every clock that can tell a later run how long ago it was. */
export interface ClockStamp {
  readonly node: number;
  readonly wall: number;
  /** Names this boot of the machine, where the system can. The two clocks below count from it. */
  readonly boot: string;
  /** Stands still while the machine sleeps. */
  readonly monotonic: number;
  /** Some containers start it afresh. */
  readonly uptime: number;
}

let boot: string | undefined;

export function bootId(): string {
  try {
    boot ??= readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  } catch {
    boot = '';
  }
  return boot;
}

export function stampNow(): ClockStamp {
  const since = { boot: bootId(), uptime: uptime() * 1000 };
  return { ...since, node: steadyNow(), wall: Date.now(), monotonic: Number(process.hrtime.bigint()) / 1e6 };
}

/** What to add to a time that was saved with `then`, to have it on this run's clock. */
export function shiftSince(then: ClockStamp, now: ClockStamp = stampNow()): number {
  const monotonicMs = now.monotonic - then.monotonic;
  const uptimeMs = now.uptime - then.uptime;
  const sameBoot = now.boot !== '' && now.boot === then.boot && monotonicMs >= 0;
  // Uptime is coarse, so it counts only where the machine has clearly slept.
  const bootMs = uptimeMs > monotonicMs + 2000 ? uptimeMs : monotonicMs;
  const shift = now.node - then.node - (sameBoot ? bootMs : Math.max(0, now.wall - then.wall));
  return Math.abs(shift) < TOLERANCE_MS ? 0 : Math.round(shift);
}

/** Whether the wall clock has been set since `stamp` was taken in this run. */
export function isOutdated(stamp: ClockStamp): boolean {
  return Math.abs(Date.now() - steadyNow() - (stamp.wall - stamp.node)) >= TOLERANCE_MS;
}
