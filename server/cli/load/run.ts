import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { LoadClient } from './callers.js';
import type { Results } from './results.js';

const TURN_MS = 1;
const NAP_MS = 100;

/** `durationMs`, `calls` and `rate` are infinite where they set no bound. */
export interface Load {
  readonly durationMs: number;
  readonly calls: number;
  readonly rate: number;
  readonly concurrency: number;
  readonly keys: number;
  readonly keyPrefix: string;
}

/** Calls until the load is done or the signal aborts, and resolves to the milliseconds that it took. */
export async function runLoad(
  load: Load,
  callers: readonly LoadClient[],
  results: Results,
  signal: AbortSignal,
): Promise<number> {
  const startAt = performance.now();
  const endAt = startAt + load.durationMs;
  let next = 0;

  async function work(caller: LoadClient): Promise<void> {
    let turnAt = startAt;
    while (next < load.calls) {
      const call = next++;
      const dueAt = Math.min(endAt, startAt + (call * 1000) / load.rate);
      let now = performance.now();
      // A lease answers with no I/O, which would starve its own renewals, the timers and Ctrl-C.
      while ((now < dueAt || now - turnAt > TURN_MS) && !signal.aborted) {
        await (now < dueAt ? sleep(Math.min(NAP_MS, dueAt - now)) : nextTurn());
        turnAt = now = performance.now();
      }
      if (now >= endAt || signal.aborted) return;
      try {
        results.answer(await caller.acquire(load.keyPrefix + (call % load.keys)), performance.now() - now);
      } catch (error) {
        results.failure(error as Error);
      }
    }
  }

  await Promise.all(Array.from({ length: load.concurrency }, (_, index) => work(callers[index % callers.length]!)));
  return performance.now() - startAt;
}
