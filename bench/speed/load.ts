import { setImmediate as nextTurn } from 'node:timers/promises';

const WARM_UP_MS = 1000;
export const RUN_MS = 5000;
/** A caller that is answered locally never waits for I/O, so it must yield for syncs to happen. */
const CALLS_A_TURN = 4096;

export interface Tally {
  calls: number;
  admitted: number;
  degraded: number;
}

export interface Run extends Tally {
  perSecond: number;
}

export type Decide = (key: string) => Promise<{ allowed?: boolean; degraded?: boolean }>;

export function keysOf(count: number): string[] {
  return Array.from({ length: count }, (_, i) => `user-${i}`);
}

async function spin(
  decide: Decide,
  keys: readonly string[],
  inFlight: number,
  ms: number,
  tally: Tally,
): Promise<void> {
  let running = true;
  let next = 0;
  setTimeout(() => {
    running = false;
  }, ms);
  const caller = async (): Promise<void> => {
    for (let turn = 1; running; turn++) {
      if (++next === keys.length) next = 0;
      const answer = await decide(keys[next]!);
      tally.calls++;
      if (answer.allowed !== false) tally.admitted++;
      if (answer.degraded) tally.degraded++;
      if (turn % CALLS_A_TURN === 0) await nextTurn();
    }
  };
  await Promise.all(Array.from({ length: inFlight }, caller));
}

/** The one load generator for Weir and its peers. The counts include the warm-up; the rate does not. */
export async function drive(decide: Decide, keys: readonly string[], inFlight: number): Promise<Run> {
  const tally: Tally = { calls: 0, admitted: 0, degraded: 0 };
  await spin(decide, keys, inFlight, WARM_UP_MS, tally);
  const before = tally.calls;
  const startedAt = performance.now();
  await spin(decide, keys, inFlight, RUN_MS, tally);
  return { ...tally, perSecond: ((tally.calls - before) * 1000) / (performance.now() - startedAt) };
}
