import { setTimeout as sleep } from 'node:timers/promises';

/** Lets real time pass. Only for where no clock can be set and nothing can be asked: each use says why. */
export async function elapse(ms: number): Promise<void> {
  // A timer may fire up to a millisecond early.
  await sleep(ms + 1);
}
