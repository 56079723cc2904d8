// A steady mix of everything that a fleet does. Each kind of call that leaves state behind keeps using new keys.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Weir } from '../../client/index.js';
import { fail, reaches, succeed } from '../../test/rig/calls.js';
import { plainClient } from '../../test/rig/grpc.js';
import { percentile } from '../rows.js';
import { liveHeap } from './collector.js';

export interface Period {
  calls: number;
  refused: number;
  degraded: number;
  trips: number;
  /** Of the calls that always go to the store. Leased ones would hide them. */
  p99Ms: number;
  heap: number;
  resident: number;
}

type Answer = { allowed?: boolean | undefined; degraded?: boolean | undefined };

const CLIENTS = 6;
const TICK_MS = 5;
/** How long a passing key is in use. */
const SPELL_MS = 5000;

let counts = { calls: 0, refused: 0, degraded: 0, trips: 0 };
let latencies: number[] = [];

const spell = (): number => Math.floor(performance.now() / SPELL_MS);

/** Calls at a steady rate for good, without waiting for answers. */
async function offer(perSecond: number, call: (n: number) => Promise<Answer>): Promise<never> {
  const startedAt = performance.now();
  for (let made = 0; ; await sleep(TICK_MS)) {
    while (made < ((performance.now() - startedAt) * perSecond) / 1000) {
      call(made++).then(({ allowed, degraded }) => {
        counts.calls++;
        if (!allowed) counts.refused++;
        if (degraded) counts.degraded++;
      });
    }
  }
}

async function timed(call: () => Promise<Answer>): Promise<Answer> {
  const askedAt = performance.now();
  const answer = await call();
  latencies.push(performance.now() - askedAt);
  return answer;
}

/** A client that takes a lease and a permit, and leaves with both in hand. */
async function visit(address: string, n: number): Promise<Answer> {
  const weir = await connect(address);
  for (let i = 0; i < 50; i++, await sleep(10)) await weir.acquire('leased', `visitor-${n}`);
  await reaches(weir, 'flaky', 'steady', succeed);
  const permit = await weir.permit('permits', `visitor-${n}`);
  await weir.close();
  return permit;
}

export async function start(addresses: readonly string[]): Promise<void> {
  const address = (n: number): string => addresses[n % addresses.length]!;
  const clients = await Promise.all(Array.from({ length: CLIENTS }, (_, i) => connect(address(i))));
  const any = (): Weir => clients[Math.floor(Math.random() * CLIENTS)]!;
  const plain = addresses.map(plainClient);
  clients[0]!.onTransition(({ to }) => to === 'open' && counts.trips++);

  offer(4000, (n) => any().acquire('leased', n % 2 ? `steady-${n % 10}` : `passing-${spell()}-${n % 10}`));
  offer(1000, () => any().acquire('overloaded'));
  offer(500, (n) => timed(() => any().acquire('exact', `user-${n % 1000}`)));
  offer(500, (n) => timed(() => any().acquire('window', `new-${n}`)));
  offer(100, (n) => timed(() => any().acquireAll(['log', 'window'].map((rule) => ({ rule, key: `user-${n % 10}` })))));
  offer(500, (n) => any().acquire('strict', `flood-${spell()}-${n % 20}`));
  offer(100, (n) => timed(() => plain[n % plain.length]!.acquire({ checks: [{ rule: 'window', key: `unary-${n}` }] })));
  offer(100, async (n) => {
    const permit = await any().permit('permits', `job-${spell()}-${n % 5}`);
    await sleep(50);
    permit.release();
    return permit;
  });
  offer(200, async (n) => {
    const [key, dependency] = n % 2 ? ['steady', succeed] : [`host-${spell() % 4}`, spell() % 3 ? succeed : fail];
    return { allowed: await reaches(any(), 'flaky', key, dependency) };
  });
  offer(2, (n) => visit(address(n), n));
}

/** What happened since the last call. */
export function period(): Period {
  const seen = { ...counts, p99Ms: percentile(latencies, 99) };
  counts = { calls: 0, refused: 0, degraded: 0, trips: 0 };
  latencies = [];
  return { ...seen, heap: liveHeap(), resident: process.memoryUsage.rss() };
}
