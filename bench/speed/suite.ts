import { Redis } from 'ioredis';
import { type Cluster, startCluster } from '../../test/rig/servers.js';
import { redisCommands } from '../redis-commands.js';
import { median, type Row, whole, withSpread } from '../rows.js';
import { startWorker, type Worker } from '../worker.js';
import type * as contenders from './contenders.js';

type Contender = (worker: Worker<typeof contenders>) => Promise<contenders.Reconciled>;

const RUNS = Number(process.env.RUNS ?? 3);
const LEASED: contenders.Bucket = { rule: 'leased', perSecond: 1e8, burst: 1e11 };
const EXACT: contenders.Bucket = { rule: 'exact', perSecond: 1000, burst: 1e6 };

/** A run counts only if nearly all of it was admitted, by the store, and the store agrees to within 0.1%. */
function checked(name: string, run: contenders.Reconciled): contenders.Reconciled {
  if (run.admitted < 0.99 * run.calls || run.degraded > 0 || !(Math.abs(run.charged / run.admitted - 1) <= 0.001)) {
    throw new Error(`${name} does not count: ${JSON.stringify(run)}`);
  }
  return run;
}

function field({ addresses, redis }: Cluster): Record<string, Contender> {
  const peer = (keys: number, inFlight: number): Record<string, Contender> =>
    Object.fromEntries(
      [true, false].map((pipelining): [string, Contender] => [
        `peer ${keys} ${inFlight} ${pipelining}`,
        (worker) => worker.run('flexible', redis.url, pipelining, keys, inFlight),
      ]),
    );
  return {
    leased: (worker) => worker.run('weir', addresses, LEASED, 1, 1),
    ...peer(1, 512),
    'exact 512': (worker) => worker.run('weir', addresses, EXACT, 10_000, 512),
    ...peer(10_000, 512),
    'exact 64': (worker) => worker.run('weir', addresses, EXACT, 10_000, 64),
    ...peer(10_000, 64),
  };
}

export async function* speed(): AsyncIterable<Row> {
  const spec = ({ perSecond, burst }: contenders.Bucket): { limit: number; per: string; burst: number } => ({
    limit: perSecond,
    per: '1s',
    burst,
  });
  const cluster = await startCluster({ limits: { leased: spec(LEASED), exact: { ...spec(EXACT), mode: 'exact' } } }, 3);
  const redis = new Redis(cluster.redis.url);
  const rates = new Map<string, number[]>();
  let commandsPerDecision = 0;
  for (let round = 0; round < RUNS; round++) {
    for (const [name, contender] of Object.entries(field(cluster))) {
      await redis.flushall();
      const commands = await redisCommands(redis);
      const worker = startWorker<typeof contenders>(new URL('contenders.js', import.meta.url));
      const run = checked(name, await contender(worker));
      await worker.stop();
      rates.set(name, [...(rates.get(name) ?? []), run.perSecond]);
      if (name !== 'leased') continue;
      commandsPerDecision = Math.max(commandsPerDecision, ((await redisCommands(redis)) - commands) / run.calls);
    }
  }
  redis.disconnect();
  await cluster.stop();

  const versus = (what: string, ours: string, peers: string, target: number): Row => {
    const [best] = [...rates].filter(([name]) => name.startsWith(peers)).sort(([, a], [, b]) => median(b) - median(a));
    const ratio = median(rates.get(ours)!) / median(best![1]);
    const measured = `${ratio.toFixed(2)}× (${withSpread(rates.get(ours)!)} against ${withSpread(best![1])} a second)`;
    return {
      what: `${what}, against rate-limiter-flexible on Redis`,
      measured,
      target: `${target}×`,
      met: ratio >= target,
    };
  };
  yield versus('Leased key, await acquire', 'leased', 'peer', 50);
  yield versus('Exact token bucket, 10,000 keys, 512 in flight', 'exact 512', 'peer 10000 512', 3);
  yield versus('Exact token bucket, 10,000 keys, 64 in flight', 'exact 64', 'peer 10000 64', 2);
  yield {
    what: 'Redis commands per decision, one client on a leased key',
    measured: `1 in ${whole(1 / commandsPerDecision)}`,
    target: 'under 0.05',
    met: commandsPerDecision < 0.05,
  };
}
