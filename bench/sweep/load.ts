import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Check } from '../../client/index.js';
import { cpuSeconds } from '../servers/load.js';
import { CALLERS, type Target } from './callers.js';
import type { Cell } from './cells.js';

const WARM_UP_MS = 700;
const RUN_MS = 1200;
const UNARY_IN_FLIGHT = 64;
/** Callers that are answered locally must yield for syncs to happen. */
const CALLS_A_TURN = 16;

/** CPU time for each check, in µs: of this process, and then of each of `pids`. */
export async function measure(target: Target, pids: readonly number[], cell: Cell): Promise<number[]> {
  const caller = await CALLERS[cell.via](target, cell);
  const rules = cell.rules > 1 ? Array.from({ length: cell.rules }, (_, i) => `rule-${i}`) : [cell.rule];
  let [made, answered, allowed, on] = [0, 0, 0, true];
  const ask = async (): Promise<void> => {
    for (let turn = 1; on; turn++) {
      const checks: Check[] = [];
      for (let i = made * cell.checks; checks.length < cell.checks; i++) {
        checks.push({ rule: rules[i % rules.length]!, key: `user-${i % cell.keys}`, cost: cell.cost });
      }
      if (await caller.call(checks, made++)) allowed++;
      answered++;
      if (turn % CALLS_A_TURN === 0 && (cell.refused || cell.rule === 'leased')) await nextTurn();
    }
  };
  const inFlight = cell.via === 'SDK' ? (cell.clients * cell.inFlight) / cell.checks : UNARY_IN_FLIGHT;
  const asking = Promise.all(Array.from({ length: inFlight }, ask));
  const spent = (): number[] => [process.pid, ...pids].map((pid) => cpuSeconds([pid]));
  await sleep(WARM_UP_MS);
  // Every key is in the store before the clock starts.
  while (answered < cell.keys) await sleep(50);
  const [before, earlier] = [spent(), answered];
  await sleep(RUN_MS);
  const each = spent().map((seconds, i) => (1e6 * (seconds - before[i]!)) / ((answered - earlier) * cell.checks));
  on = false;
  await asking;
  await caller.close();
  if ((cell.refused ? answered - allowed : allowed) < 0.9 * answered) {
    throw new Error(`${allowed} of ${answered} were allowed in ${JSON.stringify(cell)}`);
  }
  return each;
}
