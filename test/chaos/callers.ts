// Runs in a process of its own: SDK clients that call at a steady rate and note what they are told.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Check, type ConnectOptions, connect, type Weir } from '../../client/index.js';
import { steadyNow } from '../../runtime/clock.js';

/** One kind of request, and how often each client makes it in a second. */
export interface Flow {
  readonly checks: readonly Check[];
  readonly rate: number;
}

/** Times are when the answer came, on the machine's clock. */
export interface Heard {
  calls: number;
  exact: number[];
  /** Admissions made without the store, and all decisions made so. */
  loose: number[];
  degraded: number[];
  errors: string[];
  slowestMs: number;
}

const TICK_MS = 5;
const clients: Weir[] = [];
let running: Promise<void>[] = [];
let heard: Heard[] = [];
let stopped = false;

export async function open(targets: readonly string[], options: ConnectOptions): Promise<void> {
  clients.push(...(await Promise.all(targets.map((target) => connect(target, options)))));
}

async function call(weir: Weir, { checks }: Flow, log: Heard): Promise<void> {
  const askedAt = steadyNow();
  try {
    const { allowed, degraded } = await weir.acquireAll(checks);
    const now = steadyNow();
    if (allowed) (degraded ? log.loose : log.exact).push(now);
    if (degraded) log.degraded.push(now);
    log.slowestMs = Math.max(log.slowestMs, now - askedAt);
  } catch (error) {
    log.errors.push(`${error}`);
  }
  log.calls++;
}

async function offer(flow: Flow, log: Heard): Promise<void> {
  const waiting = new Set<Promise<void>>();
  const startedAt = steadyNow();
  for (let sent = 0; !stopped; await sleep(TICK_MS)) {
    for (; sent < ((steadyNow() - startedAt) * flow.rate * clients.length) / 1000; sent++) {
      const answer: Promise<void> = call(clients[sent % clients.length]!, flow, log).finally(() =>
        waiting.delete(answer),
      );
      waiting.add(answer);
    }
  }
  await Promise.all(waiting);
}

export function start(flows: readonly Flow[]): void {
  stopped = false;
  heard = flows.map(() => ({ calls: 0, exact: [], loose: [], degraded: [], errors: [], slowestMs: 0 }));
  running = flows.map((flow, i) => offer(flow, heard[i]!));
}

export async function stop(): Promise<Heard[]> {
  stopped = true;
  await Promise.all(running);
  return heard;
}
