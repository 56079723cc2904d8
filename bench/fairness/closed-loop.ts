import { setImmediate as nextTurn } from 'node:timers/promises';
import { steadyNow } from '../../runtime/clock.js';
import type { Span } from '../../test/rig/fairness/traffic.js';

/** Makes each call again and again, from now until the span ends. Gives how many were admitted within the span. */
export async function keepCalling(calls: readonly (() => Promise<boolean>)[], { from, until }: Span): Promise<number> {
  let admitted = 0;
  const caller = async (call: () => Promise<boolean>): Promise<void> => {
    for (let turn = 1; ; turn++) {
      const allowed = await call();
      const now = steadyNow();
      if (now >= until) return;
      if (allowed && now >= from) admitted++;
      // Answers that come at once would keep the process from reading its sockets.
      if (!allowed || turn % 64 === 0) await nextTurn();
    }
  };
  await Promise.all(calls.map(caller));
  return admitted;
}
