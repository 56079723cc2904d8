// Holds a mixed load, far under capacity, for `MINUTES`. Neither memory nor latency may creep.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import type { RulesDocument } from '../../core/rules/rules.js';
import { metric, type NodeProcess, startCluster, until } from '../../test/rig/servers.js';
import { median, type Row, sum, whole } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as traffic from './traffic.js';

const MINUTES = Number(process.env.MINUTES ?? 10);
/** A minute each, unless the run is too short for that. */
const PERIODS: number = Math.max(5, Math.round(MINUTES));
const PERIOD_MS: number = (MINUTES * 60_000) / PERIODS;
const MB = 2 ** 20;

const RULES: RulesDocument = {
  limits: {
    leased: { limit: 10_000, per: '1s', burst: 10_000 },
    overloaded: { limit: 500, per: '1s', burst: 500 },
    exact: { limit: 100, per: '1s', burst: 100, mode: 'exact' },
    window: { limit: 1000, per: '10s' },
    log: { limit: 1000, per: '10s', algorithm: 'sliding-log' },
    strict: { limit: 5, per: '10s' },
    permits: { concurrency: 3 },
  },
  breakers: { flaky: { failureRate: '50%', window: '2s', minCalls: 20, openFor: '2s', probes: 3 } },
};

/** How far each figure may grow. Resident memory moves in the allocator's large steps, and a tail is noisy. */
const BOUNDS = {
  'Nodes: heap, MB': 1.1,
  'Nodes: resident, MB': 1.2,
  'Clients: heap, MB': 1.1,
  'Clients: resident, MB': 1.2,
  'Redis: heap, MB': 1.1,
  'Redis: resident, MB': 1.2,
  'p99, ms': 1.5,
} as const;
type Figures = Record<keyof typeof BOUNDS, number>;

async function heapOf(node: NodeProcess): Promise<number> {
  const printed = (): RegExpExecArray | null => /live heap (\d+)\n/.exec(node.output);
  node.output = '';
  node.signal('SIGUSR2');
  await until('the node prints its heap', () => printed() !== null);
  return Number(printed()![1]);
}

async function figuresOf(nodes: readonly NodeProcess[], redis: Redis, clients: traffic.Period): Promise<Figures> {
  const info = await redis.info('memory');
  const ofRedis = (field: string): number => Number(new RegExp(`^${field}:(\\d+)`, 'm').exec(info)![1]);
  let [heap, resident] = [0, 0];
  for (const node of nodes) {
    heap += await heapOf(node);
    resident += await metric(node.http, 'process_resident_memory_bytes');
  }
  return {
    'Nodes: heap, MB': heap / MB,
    'Nodes: resident, MB': resident / MB,
    'Clients: heap, MB': clients.heap / MB,
    'Clients: resident, MB': clients.resident / MB,
    'Redis: heap, MB': ofRedis('used_memory') / MB,
    'Redis: resident, MB': ofRedis('used_memory_rss') / MB,
    'p99, ms': clients.p99Ms,
  };
}

/** The first fifth of the run is its warm-up. The median of the last third is held against that of the next third. */
function flatness(what: string, values: readonly number[], most: number): Row {
  const [from, third] = [Math.ceil(values.length / 5), Math.floor(values.length / 3)];
  const [early, late] = [median(values.slice(from, from + third)), median(values.slice(-third))];
  const measured = `${(late / early).toFixed(2)}× (${late.toFixed(1)} late, ${early.toFixed(1)} early)`;
  return { what, measured, target: `at most ${most}×`, met: late <= most * early };
}

export async function* soak(): AsyncIterable<Row> {
  if (!(MINUTES > 0)) throw new Error(`MINUTES must be a number above 0, not ${process.env.MINUTES}`);
  const options = process.env.NODE_OPTIONS ?? '';
  process.env.NODE_OPTIONS = `${options} --expose-gc --import ${new URL('collector.js', import.meta.url)}`;
  const cluster = await startCluster(RULES, 3);
  const worker = startWorker<typeof traffic>(new URL('traffic.js', import.meta.url));
  process.env.NODE_OPTIONS = options;
  const redis = new Redis(cluster.redis.url);
  await worker.run('start', cluster.addresses.split(','));

  const startedAt = performance.now();
  const periods: (traffic.Period & { figures: Figures })[] = [];
  for (let n = 1; n <= PERIODS; n++) {
    await sleep(Math.max(0, startedAt + n * PERIOD_MS - performance.now()));
    const period = await worker.run('period');
    const figures = await figuresOf(cluster.nodes, redis, period);
    periods.push({ ...period, figures });
    const measured = Object.entries(figures).map(([name, value]) => `${name} ${value.toFixed(1)}`);
    const what = `Minute ${Number(((n * PERIOD_MS) / 60_000).toFixed(2))}`;
    yield { what, measured: measured.join('; '), target: '', met: undefined };
  }
  redis.disconnect();
  await worker.stop();
  await cluster.stop();

  for (const name of Object.keys(BOUNDS) as (keyof Figures)[]) {
    yield flatness(
      name,
      periods.map(({ figures }) => figures[name]),
      BOUNDS[name],
    );
  }
  const total = (count: 'calls' | 'refused' | 'trips' | 'degraded'): number => sum(periods.map((one) => one[count]));
  yield {
    what: 'Calls',
    measured: `${whole(total('calls'))}: ${whole(total('refused'))} refused, ${whole(total('degraded'))} degraded; ${total('trips')} trips`,
    target: 'refusals and trips, and none degraded',
    met: total('refused') > 0 && total('trips') > 0 && total('degraded') === 0,
  };
}
