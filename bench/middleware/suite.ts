import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { metric, startCluster } from '../../test/rig/servers.js';
import { inTurns, median, percent, type Row, sum, withSpread } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as apps from './apps.js';

const WARM_UP_MS = 3000;
/** The machine's speed drifts by more than a limiter costs, so the apps take short turns. */
const SLICES = 5;
const SLICE_MS = 1000;
/** For the connections to open, and a lease that went quiet to return. */
const LEAD_MS = 300;
const CONNECTIONS = 64;
/** Never reached. */
const LIMIT = 1_000_000;
const LIMITERS: apps.Limiter[] = ['bare', 'headers', 'weir', 'peer', 'pipelined peer'];
const PEERS: [apps.Framework, string][] = [
  ['Fastify', '@fastify/rate-limit'],
  ['Express', 'express-rate-limit'],
];

/** Requests a second. Throws unless every answer was a success. */
async function load(url: string, ms: number): Promise<number> {
  const flags = ['--h1', `--clients=${CONNECTIONS}`, `--warm-up-time=${LEAD_MS}ms`, `--duration=${ms}ms`];
  const { stdout } = await promisify(execFile)('h2load', [...flags, url]);
  if (!/ 0 failed, 0 errored/.test(stdout) || !/ 0 4xx, 0 5xx/.test(stdout)) throw new Error(stdout);
  return Number(/([\d.]+) req\/s/.exec(stdout)![1]);
}

/** Requests a second behind each of the limiters, each in a new process. */
async function run(framework: apps.Framework, servers: apps.Servers): Promise<number[]> {
  const workers = LIMITERS.map(() => startWorker<typeof apps>(new URL('apps.js', import.meta.url)));
  const urls: string[] = [];
  for (const [i, limiter] of LIMITERS.entries()) {
    const url = await workers[i]!.run('serve', framework, limiter, servers);
    const limited = [...(await fetch(url)).headers.keys()].some((name) => name.includes('ratelimit'));
    if (limited !== (limiter !== 'bare')) throw new Error(`${framework}, ${limiter}: wrong headers`);
    await load(url, WARM_UP_MS);
    urls.push(url);
  }
  const rates = urls.map(() => 0);
  for (let slice = 0; slice < SLICES; slice++) {
    for (const [i, url] of urls.entries()) rates[i]! += (await load(url, SLICE_MS)) / SLICES;
  }
  await Promise.all(workers.map((worker) => worker.stop()));
  return rates;
}

export async function* middleware(): AsyncIterable<Row> {
  const cluster = await startCluster({ limits: { api: { limit: LIMIT, per: '1s', burst: LIMIT } } }, 3);
  const servers = { addresses: cluster.addresses, redis: cluster.redis.url, limit: LIMIT };
  for (const [framework, name] of PEERS) {
    const [runs = []] = (await inTurns([framework], () => run(framework, servers))).values();
    const [bare = [], headers = [], ours = [], plain = [], pipelined = []] = LIMITERS.map((_, i) =>
      runs.map((rates) => rates[i]!),
    );
    const keptBy = (rates: number[]): number => median(rates.map((rate, i) => rate / bare[i]!));
    const degraded = await Promise.all(cluster.nodes.map((node) => metric(node.http, 'weir_degraded_decisions_total')));
    if (sum(degraded) > 0) throw new Error(`${sum(degraded)} decisions were degraded`);
    const peer = median(plain) > median(pipelined) ? plain : pipelined;
    const kept = keptBy(ours);
    yield {
      what: `${framework}: requests a second kept under a leased limit with headers`,
      measured: `${percent(kept, 1)} (${withSpread(ours)} against ${withSpread(bare)})`,
      target: '90%',
      met: kept >= 0.9,
    };
    yield {
      what: `${framework}: requests a second kept with the same headers and no limit`,
      measured: `${percent(keptBy(headers), 1)} (${withSpread(headers)})`,
      target: '',
      met: undefined,
    };
    const share = (1 - kept) / (1 - keptBy(peer));
    yield {
      what: `${framework}: requests a second lost, as a part of what ${name} loses on Redis`,
      measured: `${percent(share, 0)} (it serves ${withSpread(peer)})`,
      target: 'at most 50%',
      met: share <= 0.5,
    };
  }
  await cluster.stop();
}
