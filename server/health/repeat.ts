import { setTimeout as sleep } from 'node:timers/promises';

const CHECK_MS = 1000;
/** How long a check waits for Redis. */
export const ANSWER_MS = 2000;

/** Runs `check` about once a second until `signal` aborts, and never twice at once. It must not reject. */
export async function repeat(signal: AbortSignal, check: () => Promise<unknown>): Promise<void> {
  while (await sleep(CHECK_MS, true, { signal, ref: false }).catch(() => false)) await check();
}
