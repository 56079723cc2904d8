import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Weir } from '../../client/index.js';
import { steadyNow } from '../../runtime/clock.js';

/** For this long, each client is called at its rate a second, at random moments. */
export interface Phase {
  readonly ms: number;
  readonly rates: readonly number[];
}

export interface Outcome {
  offeredByPhase: number[];
  degraded: number;
  /** When each admission was heard, in ms from the start. */
  admittedAt: number[];
  /** When each was asked for. */
  askedAt: number[];
}

const TICK_MS = 2;
let clients: Weir[] = [];

export async function open(addresses: readonly string[]): Promise<void> {
  clients = await Promise.all(addresses.map((address) => connect(address, { connectTimeoutMs: 10_000 })));
}

async function offerOne(
  weir: Weir,
  key: string,
  startAt: number,
  phases: readonly Phase[],
  index: number,
): Promise<Outcome> {
  const outcome: Outcome = { offeredByPhase: [], degraded: 0, admittedAt: [], askedAt: [] };
  // Counted, not kept: awaiting all the promises of a run at its end would stall the calls still under way.
  let [made, answered] = [0, 0];
  let phaseAt = startAt;
  for (const { ms, rates } of phases) {
    const earlier = made;
    const gap = (): number => (-Math.log(1 - Math.random()) * 1000) / rates[index]!;
    for (let at = phaseAt + gap(); at < phaseAt + ms; at += gap()) {
      while (at > steadyNow()) await sleep(Math.max(TICK_MS, at - steadyNow()));

      made++;
      const askedAt = steadyNow() - startAt;
      weir.acquire('fleet', key).then(({ allowed, degraded }) => {
        if (allowed) {
          outcome.admittedAt.push(steadyNow() - startAt);
          outcome.askedAt.push(askedAt);
        }
        if (degraded) outcome.degraded++;
        answered++;
      });
    }
    outcome.offeredByPhase.push(made - earlier);
    phaseAt += ms;
  }
  while (answered < made) await sleep(TICK_MS);
  return outcome;
}

/** `first` is the place of this process's first client in each phase's `rates`. */
export function offer(key: string, startAt: number, phases: readonly Phase[], first: number): Promise<Outcome[]> {
  return Promise.all(clients.map((weir, i) => offerOne(weir, key, startAt, phases, first + i)));
}
