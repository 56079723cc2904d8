// One process's part of the fleet.
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { connect, type Weir } from '../../client/index.js';
import { steadyNow } from '../../runtime/clock.js';
import type { Answer, Call, Span } from '../../test/rig/fairness/traffic.js';
import { keepCalling } from './closed-loop.js';

/** What happens to one key. */
export interface Script {
  readonly rule: string;
  readonly key: string;
  readonly calls: readonly Call[];
  readonly pauses?: readonly { at: number; client: number; ms: number }[];
}

export interface Played {
  readonly answers: Answer[];
  readonly pausedAt: number[];
}

const TICK_MS = 2;
const clients = new Map<number, Weir>();

/** `addresses` has each client's node, by the client's number in the fleet. */
export async function open(addresses: ReadonlyMap<number, string>): Promise<void> {
  for (const [client, address] of addresses) clients.set(client, await connect(address, { connectTimeoutMs: 10_000 }));
}

/** Plays scripts side by side. They hold only the calls of this process's clients. */
export async function play(scripts: readonly Script[], startAt: number): Promise<Played[]> {
  const now = (): number => steadyNow() - startAt;
  const played = scripts.map((): Played => ({ answers: [], pausedAt: [] }));
  let [turn, pending] = [0, 0];
  const ask = async ({ rule, key }: Script, call: Call, { answers }: Played): Promise<void> => {
    const { at, client, cost, tenant, priority, maxWaitMs } = call;
    const [askedAt, askedIn] = [now(), turn];
    const { allowed, degraded } = await clients.get(client)!.acquire(rule, key, { cost, tenant, priority, maxWaitMs });
    const local = turn === askedIn;
    answers.push({ at, client, cost, tenant, priority, askedAt, answeredAt: now(), allowed, degraded, local });
  };
  const events = scripts.flatMap((script, i) => [
    ...script.calls.map((call) => ({ at: call.at, run: (): Promise<unknown> => ask(script, call, played[i]!) })),
    ...(script.pauses ?? []).map(({ at, client, ms }) => ({
      at,
      run(): Promise<unknown> {
        played[i]!.pausedAt.push(now());
        return clients.get(client)!.pause(script.rule, script.key, ms);
      },
    })),
  ]);
  for (const { at, run } of events.sort((a, b) => a.at - b.at)) {
    while (at > now()) {
      setImmediate(() => turn++);
      await sleep(Math.max(TICK_MS, at - now()));
    }
    pending++;
    run().then(() => pending--);
  }
  while (pending > 0) await sleep(TICK_MS);
  return played;
}

/** Calls admitted in the span, to `callers` in each client, each a tenant that waits its turn and asks again. */
export async function queueUp(rule: string, callers: number, span: Span): Promise<number> {
  const calls = [...clients.values()].flatMap((weir) =>
    Array.from({ length: callers }, (_, i) => {
      const options = { tenant: `tenant-${i}`, maxWaitMs: 2000 };
      return async (): Promise<boolean> => {
        const { allowed, degraded } = await weir.acquire(rule, '', options);
        return allowed && !degraded;
      };
    }),
  );
  return keepCalling(calls, span);
}

/** Calls a second on a key far from its limit. `named` calls give one of 50 tenants, and a priority. */
export async function spin(rule: string, named: boolean, callers: number, ms: number): Promise<number> {
  const weir = clients.get(0)!;
  const options = Array.from({ length: 50 }, (_, i) =>
    named ? { cost: 1, tenant: `tenant-${i}`, priority: 'paid' } : { cost: 1 },
  );
  const startedAt = performance.now();
  let [calls, on] = [0, true];
  setTimeout(() => (on = false), ms);
  const caller = async (): Promise<void> => {
    for (let i = 1; on; i++) {
      const { allowed, degraded } = await weir.acquire(rule, '', options[calls % options.length]);
      if (allowed && !degraded) calls++;
      // A caller that is answered locally must yield for syncs to happen.
      if (i % 4096 === 0) await nextTurn();
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return (calls * 1000) / (performance.now() - startedAt);
}
