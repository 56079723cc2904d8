import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import type { RulesDocument } from '../../core/rules/rules.js';
import { assetPath } from '../../server/support/assets.js';
import { metric, startCluster } from '../../test/rig/servers.js';
import { chosen, inTurns, median, percent, type Row, sum, withSpread } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as apps from './apps.js';
import { BY_ADDRESS, ONE_KEY } from './limits.js';

const WARM_UP_MS = 3000;
/** The machine's speed drifts by more than a limiter costs, so the apps take short turns. */
const SLICES = 5;
const SLICE_MS = 1000;
const CONNECTIONS = 64;
const LIMITERS: apps.Limiter[] = ['bare', 'headers', 'weir', 'peer', 'pipelined peer'];
const PEERS: [apps.Framework, string][] = [
  ['Fastify', '@fastify/rate-limit'],
  ['Express', 'express-rate-limit'],
];

/** Requests a second. Throws unless every answer was a success. */
async function load(url: string, ms: number, byAddress: boolean): Promise<number> {
  const script = byAddress ? ['--script', assetPath('bench/middleware/addresses.lua')] : [];
  const flags = ['--threads=1', `--connections=${CONNECTIONS}`, `--duration=${ms / 1000}s`, ...script];
  const { stdout } = await promisify(execFile)('wrk', [...flags, url]);
  if (/Socket errors|Non-2xx/.test(stdout)) throw new Error(stdout);
  return Number(/Requests\/sec: +([\d.]+)/.exec(stdout)![1]);
}

/** Requests a second behind each of the limiters, each in a new process. */
async function run(framework: apps.Framework, servers: apps.Servers): Promise<number[]> {
  const workers = LIMITERS.map(() => startWorker<typeof apps>(new URL('apps.js', import.meta.url)));
  const urls: string[] = [];
  for (const [i, limiter] of LIMITERS.entries()) {
    const url = await workers[i]!.run('serve', framework, limiter, servers);
    const limited = [...(await fetch(url)).headers.keys()].some((name) => name.includes('ratelimit'));
    if (limited !== (limiter !== 'bare')) throw new Error(`${framework}, ${limiter}: wrong headers`);
    await load(url, WARM_UP_MS, servers.byAddress);
    urls.push(url);
  }
  const rates = urls.map(() => 0);
  for (let slice = 0; slice < SLICES; slice++) {
    for (const [i, url] of urls.entries()) rates[i]! += (await load(url, SLICE_MS, servers.byAddress)) / SLICES;
  }
  await Promise.all(workers.map((worker) => worker.stop()));
  return rates;
}

export async function* middleware(): AsyncIterable<Row> {
  const policies: RulesDocument['policies'] = {
    site: { trustedProxies: ['127.0.0.1'], limits: [{ rule: 'visits', by: ['ip'] }] },
  };
  const cluster = await startCluster({ limits: { api: ONE_KEY, visits: BY_ADDRESS }, policies }, 3);
  for (const { framework, name, byAddress } of [true, false].flatMap((byAddress) =>
    PEERS.map(([framework, name]) => ({ framework, name, byAddress })),
  )) {
    const title = `${framework}, ${byAddress ? 'optimistic by address' : 'one leased key'}`;
    if (!chosen(title)) continue;
    const servers = { addresses: cluster.addresses, redis: cluster.redis.url, byAddress };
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
      what: `${title}: requests a second kept`,
      measured: `${percent(kept, 1)} (${withSpread(ours)} against ${withSpread(bare)})`,
      target: byAddress ? '' : '90%',
      met: byAddress ? undefined : kept >= 0.9,
    };
    yield {
      what: `${title}: requests a second kept with the same headers and no limit`,
      measured: `${percent(keptBy(headers), 1)} (${withSpread(headers)})`,
      target: '',
      met: undefined,
    };
    const share = (1 - kept) / (1 - keptBy(peer));
    yield {
      what: `${title}: requests a second lost, as a part of what ${name} loses on Redis`,
      measured: `${percent(share, 0)} (it serves ${withSpread(peer)})`,
      target: 'at most 50%',
      met: share <= 0.5,
    };
  }
  await cluster.stop();
}
