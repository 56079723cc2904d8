import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { metric, startCluster } from '../../test/rig/servers.js';
import { inTurns, median, percent, type Row, sum, withSpread } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as apps from './apps.js';

const RUN_MS = 3000;
const WARM_UP_MS = 2000;
/** The differences are small beside those between one process and the next. */
const RUNS = 5;
const CONNECTIONS = 64;
/** Never reached. */
const LIMIT = 1_000_000;
const LIMITERS: apps.Limiter[] = ['bare', 'headers', 'weir', 'peer', 'pipelined peer'];
const PEERS: [apps.Framework, string][] = [
  ['Fastify', '@fastify/rate-limit'],
  ['Express', 'express-rate-limit'],
];

/** Requests a second, in a process of its own. Throws unless every answer was a success. */
async function run(framework: apps.Framework, limiter: apps.Limiter, servers: apps.Servers): Promise<number> {
  const worker = startWorker<typeof apps>(new URL('apps.js', import.meta.url));
  const url = await worker.run('serve', framework, limiter, servers);
  const limited = [...(await fetch(url)).headers.keys()].some((name) => name.includes('ratelimit'));
  if (limited !== (limiter !== 'bare')) throw new Error(`${framework}, ${limiter}: wrong headers`);
  const flags = ['--h1', `--clients=${CONNECTIONS}`, `--warm-up-time=${WARM_UP_MS}ms`, `--duration=${RUN_MS}ms`];
  const { stdout } = await promisify(execFile)('h2load', [...flags, url]);
  await worker.stop();
  if (!/ 0 failed, 0 errored/.test(stdout) || !/ 0 4xx, 0 5xx/.test(stdout)) throw new Error(stdout);
  return Number(/([\d.]+) req\/s/.exec(stdout)![1]);
}

export async function* middleware(): AsyncIterable<Row> {
  const cluster = await startCluster({ limits: { api: { limit: LIMIT, per: '1s', burst: LIMIT } } }, 3);
  const servers = { addresses: cluster.addresses, redis: cluster.redis.url, limit: LIMIT };
  for (const [framework, name] of PEERS) {
    const runs = await inTurns(LIMITERS, (limiter) => run(framework, limiter, servers), RUNS);
    const [bare = [], headers = [], ours = [], plain = [], pipelined = []] = runs.values();
    const degraded = await Promise.all(cluster.nodes.map((node) => metric(node.http, 'weir_degraded_decisions_total')));
    if (sum(degraded) > 0) throw new Error(`${sum(degraded)} decisions were degraded`);
    const peer = median(plain) > median(pipelined) ? plain : pipelined;
    const kept = median(ours) / median(bare);
    yield {
      what: `${framework}: requests a second kept under a leased limit with headers`,
      measured: `${percent(kept, 1)} (${withSpread(ours)} against ${withSpread(bare)})`,
      target: '90%',
      met: kept >= 0.9,
    };
    yield {
      what: `${framework}: requests a second kept with two constant headers and no limit`,
      measured: `${percent(median(headers) / median(bare), 1)} (${withSpread(headers)})`,
      target: '',
      met: undefined,
    };
    const share = (1 - kept) / (1 - median(peer) / median(bare));
    yield {
      what: `${framework}: requests a second lost, as a part of what ${name} loses on Redis`,
      measured: `${percent(share, 0)} (it serves ${withSpread(peer)})`,
      target: 'at most 50%',
      met: share <= 0.5,
    };
  }
  await cluster.stop();
}
