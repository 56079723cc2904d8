import { setTimeout as sleep } from 'node:timers/promises';
import { steadyNow } from '../../runtime/clock.js';
import { type PlainClient, plainClient } from '../../test/rig/grpc.js';
import { startCluster } from '../../test/rig/servers.js';
import { median, percentile, type Row, sum, whole } from '../rows.js';
import { startWorker, type Worker } from '../worker.js';
import type * as clients from './clients.js';

type Workers = readonly Worker<typeof clients>[];

const CLIENTS = 50;
const PROCESSES = 5;
const TRIPS = 200;
const OUTAGE_MS = 20_000;
const PROBES = 3;
const PROBE_MS = 100;
const OPEN_MS = 400;

const breakers = {
  spread: { failures: 5, window: '1m', openFor: '1h' },
  leak: { consecutiveFailures: 5, openFor: '2s', probes: 1 },
  probed: { failures: 1, openFor: `${OPEN_MS}ms`, probes: PROBES },
  // A short open time keeps the sick client's failures coming.
  sick: { failureRate: '50%', minCalls: 20, consecutiveFailures: 5, openFor: '10ms' },
};

function report(caller: PlainClient, client: string, name: string, key: string, counts: object): Promise<unknown> {
  return caller.report({ client, outcomes: [{ breaker: { name, key }, ...counts }] });
}

/** Each trip has a key of its own, so that every node is the owner in turn. */
async function spread(workers: Workers, callers: readonly PlainClient[]): Promise<Row> {
  const keys = Array.from({ length: TRIPS }, (_, i) => `${i}`);
  for (const key of keys) {
    await report(callers[0]!, 'a', 'spread', key, { successes: 1 });
    await report(callers[0]!, 'b', 'spread', key, { failures: 4 });
    await report(callers[0]!, 'c', 'spread', key, { failures: 5 });
  }
  const sentAt: number[] = [];
  for (const [i, key] of keys.entries()) {
    sentAt.push(steadyNow());
    await report(callers[i % callers.length]!, 'b', 'spread', key, { failures: 1 });
    await sleep(40);
  }
  await sleep(500);
  const refusals = await Promise.all(workers.map((worker) => worker.run('refusals')));
  const delays = keys.map((key, i) => {
    const times = refusals.flatMap((each) => each.get(key) ?? []);
    const sound = times.length === CLIENTS && Math.min(...times) > sentAt[i]!;
    return sound ? Math.max(...times) - sentAt[i]! : Number.POSITIVE_INFINITY;
  });
  const p99 = percentile(delays, 99);
  return {
    what: `From the report that trips a breaker until ${CLIENTS} clients refuse, ${TRIPS} trips`,
    measured: `p99 ${p99.toFixed(1)} ms, median ${median(delays).toFixed(1)} ms`,
    target: 'p99 under 100 ms',
    met: p99 < 100,
  };
}

async function leak(workers: Workers): Promise<Row> {
  const startAt = steadyNow() + 100;
  const downAt = startAt + 1500;
  const results = await Promise.all(workers.map((worker) => worker.run('outage', startAt, downAt, downAt + OUTAGE_MS)));
  const of = (contender: clients.Contender): number => sum(results.map((each) => each[contender]));
  return {
    what: `Calls that reach a dependency in a ${OUTAGE_MS / 1000} s outage`,
    measured: `${of('weir')}; cockatiel ${of('cockatiel')}, opossum ${of('opossum')}`,
    target: 'a tenth of either',
    met: of('weir') > 0 && 10 * of('weir') <= Math.min(of('cockatiel'), of('opossum')),
  };
}

async function probes(workers: Workers, caller: PlainClient): Promise<Row> {
  for (const client of 'abc') await report(caller, client, 'probed', '', { failures: 1 });
  const startAt = steadyNow() + OPEN_MS / 2;
  const runs = workers.map((worker) => worker.run('probes', startAt, startAt + 6000, PROBE_MS));
  const times = (await Promise.all(runs)).flat().sort((a, b) => a - b);
  // The open time parts one period's probes from the next one's.
  const periods: number[] = [];
  for (const [i, time] of times.entries()) {
    periods.push(1 + (i === 0 || time - times[i - 1]! > OPEN_MS / 2 ? 0 : periods.pop()!));
  }
  return {
    what: `Most probes in one half-open period, ${CLIENTS} clients at 50 calls a second`,
    measured: `${Math.max(...periods)}, over ${periods.length} periods`,
    target: `at most ${PROBES}`,
    met: periods.length >= 5 && Math.max(...periods) <= PROBES,
  };
}

async function sick([worker]: Workers): Promise<Row> {
  const { calls, refused, opened } = await worker!.run('sick', 4000);
  return {
    what: 'The other nine, while one client of 10 is offered half the calls and fails them all',
    measured: `${opened} transitions, ${refused} of ${whole(calls)} calls refused`,
    target: 'stay closed',
    met: calls > 0 && opened + refused === 0,
  };
}

export async function* breakerRows(): AsyncIterable<Row> {
  const cluster = await startCluster({ breakers }, 3);
  const { nodes } = cluster;
  const callers = nodes.map((node) => plainClient(node.address));
  const module = new URL('./clients.js', import.meta.url);
  const workers = Array.from({ length: PROCESSES }, () => startWorker<typeof clients>(module));
  try {
    const each = CLIENTS / PROCESSES;
    const addresses = Array.from({ length: CLIENTS }, (_, i) => nodes[i % nodes.length]!.address);
    await Promise.all(workers.map((worker, i) => worker.run('open', addresses.slice(i * each, (i + 1) * each))));
    yield await spread(workers, callers);
    yield await leak(workers);
    yield await probes(workers, callers[0]!);
    yield await sick(workers);
  } finally {
    for (const caller of callers) caller.close();
    await Promise.all(workers.map((worker) => worker.stop()));
    await cluster.stop();
  }
}
