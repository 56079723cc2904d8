import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { median } from '../rows.js';

export const WARM_UP_MS = 5000;
export const RUN_MS = 5000;
/** A caller that is answered locally never waits for I/O, so it must yield for syncs to happen. */
const CALLS_A_TURN = 4096;

export interface Shape {
  readonly keys: number;
  /** The key of rank n is called 1/n as often as the first. Otherwise all are called in turn. */
  readonly zipf?: boolean;
  readonly inFlight: number;
  readonly timed?: boolean;
  readonly warmUpMs?: number;
  /** Calls for this long and rests for as long, in turn. The rate is over the time of the calls. */
  readonly spellMs?: number;
}

export interface Run {
  calls: number;
  /** Calls that got an answer. */
  decided: number;
  admitted: number;
  degraded: number;
  perSecond: number;
  medianUs: number;
}

export interface Answer {
  readonly allowed?: boolean;
  readonly degraded?: boolean;
}

export function keysOf(count: number): string[] {
  return Array.from({ length: count }, (_, i) => `user-${i}`);
}

/** The keys in the order of their calls; the same for every contender. */
export function sequenceOf(keys: readonly string[], { zipf }: Shape): readonly string[] {
  if (!zipf) return keys;
  let total = 0;
  const below = Float64Array.from(keys, (_, i) => (total += 1 / (i + 1)));
  let seed = 1;
  return Array.from({ length: 5 * keys.length }, () => {
    seed = (seed * 48_271) % 2_147_483_647;
    const point = (seed / 2_147_483_647) * total;
    let [low, high] = [0, keys.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (below[middle]! < point) low = middle + 1;
      else high = middle;
    }
    return keys[low]!;
  });
}

/** Runs `caller` for the warm-up and then for the run. The counts include the warm-up; the rate does not. */
async function measure(
  { inFlight, warmUpMs = WARM_UP_MS, spellMs }: Shape,
  caller: (run: Run, phase: { on: boolean }) => Promise<void>,
): Promise<Run> {
  const run: Run = { calls: 0, decided: 0, admitted: 0, degraded: 0, perSecond: 0, medianUs: 0 };
  for (const ms of [warmUpMs, RUN_MS]) {
    // A call that answers at once gets no decision until its key has earned a lease. Only the warm-up may have many such.
    run.calls = run.decided;
    const before = run.decided;
    let busyMs = 0;
    for (let left = ms; left > 0; left -= 2 * (spellMs ?? ms)) {
      if (spellMs) await sleep(spellMs);
      const [phase, startedAt] = [{ on: true }, performance.now()];
      setTimeout(() => (phase.on = false), spellMs ?? ms);
      await Promise.all(Array.from({ length: inFlight }, () => caller(run, phase)));
      busyMs += performance.now() - startedAt;
    }
    run.perSecond = ((run.decided - before) * 1000) / busyMs;
  }
  return run;
}

/** The one load generator for Weir and its peers. */
export async function drive(
  decide: (key: string) => Promise<Answer>,
  keys: readonly string[],
  shape: Shape,
): Promise<Run> {
  const { timed } = shape;
  const latencies: number[] = [];
  let next = 0;
  const result = await measure(shape, async (run, phase) => {
    for (let turn = 1; phase.on; turn++) {
      const askedAt = timed ? performance.now() : 0;
      const key = keys[next]!;
      if (++next === keys.length) next = 0;
      const answer = await decide(key);
      if (timed) latencies.push(1000 * (performance.now() - askedAt));
      run.calls++;
      run.decided++;
      if (answer.allowed !== false) run.admitted++;
      if (answer.degraded) run.degraded++;
      if (turn % CALLS_A_TURN === 0) await nextTurn();
    }
  });
  return { ...result, medianUs: timed ? median(latencies.slice(latencies.length / 2)) : 0 };
}

/** The same for a call that answers at once. Undefined is no decision. */
export function driveAtOnce(
  decide: (key: string) => Answer | boolean | undefined,
  keys: readonly string[],
  shape: Shape,
): Promise<Run> {
  let next = 0;
  const turn = (run: Run): void => {
    for (let i = 0; i < CALLS_A_TURN; i++) {
      const answer = decide(keys[next]!);
      if (++next === keys.length) next = 0;
      if (answer === undefined) continue;
      run.decided++;
      if (answer === true || (answer !== false && answer.allowed)) run.admitted++;
      if (typeof answer === 'object' && answer.degraded) run.degraded++;
    }
    run.calls += CALLS_A_TURN;
  };
  return measure(shape, async (run, phase) => {
    for (; phase.on; await nextTurn()) turn(run);
  });
}
