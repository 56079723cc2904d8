// ShouldRateLimit on Redis: one descriptor, a fixed window that the run never fills.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import {
  RateLimitRequest,
  RateLimitResponse,
  RateLimitResponse_Code,
} from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { freePort, Program, scratchFolder } from '../../test/rig/processes.js';
import { metric, type Server, spawnNode, startRedis } from '../../test/rig/servers.js';
import { sum } from '../rows.js';
import { keysOf } from '../speed/load.js';
import { dial, unary } from './exchange.js';
import { type Contender, startEmptyHandler, type Transport } from './load.js';

const PATH = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';
const LIMIT = 1_000_000_000;
const REQUESTS: Uint8Array[] = keysOf(10_000).map((value) =>
  RateLimitRequest.encode(
    RateLimitRequest.fromPartial({ domain: 'bench', descriptors: [{ entries: [{ key: 'user', value }] }] }),
  ).finish(),
);

type Unit = 'hour' | 'day';

/** A rate limit service and its Redis. */
export interface Service {
  readonly address: string;
  readonly pids: readonly number[];
  /** The calls that it says it allowed. */
  charged(): Promise<number>;
  stop(): Promise<unknown>;
}

function configOf(unit: Unit): object {
  return { domain: 'bench', descriptors: [{ key: 'user', rate_limit: { unit, requests_per_unit: LIMIT } }] };
}

function serviceOf(program: Program, address: string, redis: Server, charged: Service['charged']): Service {
  return {
    address,
    pids: [program.pid!, redis.pid!],
    charged,
    stop: () => Promise.all([program.stop(), redis.stop()]),
  };
}

function folderWith(path: string, content: unknown): string {
  const root = scratchFolder();
  mkdirSync(join(root, path, '..'), { recursive: true });
  writeFileSync(join(root, path), JSON.stringify(content));
  return root;
}

/** The peers keep each count as a plain number. */
async function countsIn(server: Server): Promise<number> {
  const redis = new Redis(server.url);
  const counts = await redis.mget(await redis.keys('*'));
  redis.disconnect();
  return sum(counts.map(Number));
}

/** Without `charged`, the count is read from the answers. */
async function contender({
  address,
  pids,
  charged,
  stop,
}: Omit<Contender, 'call' | 'charged'> & {
  address: string;
  charged?: Contender['charged'] | undefined;
}): Promise<Contender> {
  const session = await dial(address);
  const exchange = unary(session, PATH);
  const used = new Float64Array(REQUESTS.length);
  return {
    pids,
    async call(n): Promise<number> {
      const key = n % REQUESTS.length;
      const { overallCode, statuses } = RateLimitResponse.decode(await exchange(REQUESTS[key]!));
      if (overallCode !== RateLimitResponse_Code.OK) throw new Error(`a call was answered ${overallCode}`);
      used[key] = Math.max(used[key]!, LIMIT - (statuses[0]?.limitRemaining ?? LIMIT));
      return 1;
    },
    charged: charged ?? (async () => sum([...used])),
    stop(): Promise<unknown> {
      session.destroy();
      return stop();
    },
  };
}

export async function startWeir(unit: Unit, ...flags: string[]): Promise<Service & { http: string }> {
  const redis = await startRedis();
  const config = folderWith('bench.yaml', configOf(unit));
  const node = await spawnNode('--envoy-config', config, '--redis', redis.url, ...flags);
  return { ...serviceOf(node, node.address, redis, () => metric(node.http, 'weir_decisions_total')), http: node.http };
}

export async function weirRls(): Promise<Contender> {
  const node = await startWeir('day', '--store-timeout', '10s');
  const made = await contender({ ...node, charged: undefined });
  const charged = async (): Promise<number | undefined> => {
    if ((await metric(node.http, 'weir_degraded_decisions_total')) > 0) throw new Error('decisions were degraded');
    return made.charged();
  };
  return { ...made, charged };
}

export async function emptyRls(transport: Transport): Promise<Contender> {
  const [program, address] = await startEmptyHandler(transport);
  return contender({ address, pids: [program.pid!], charged: async () => undefined, stop: () => program.stop() });
}

export async function startRatelimit(binary: string, unit: Unit, settings: Record<string, string>): Promise<Service> {
  const redis = await startRedis();
  const port = await freePort();
  const program = await new Program(binary, [], /./, {
    ...{ HOST: '127.0.0.1', GRPC_HOST: '127.0.0.1', DEBUG_HOST: '127.0.0.1' },
    ...{ GRPC_PORT: `${port}`, PORT: `${await freePort()}`, DEBUG_PORT: `${await freePort()}` },
    ...{ USE_STATSD: 'false', DISABLE_STATS: 'true', LOG_LEVEL: 'warn', LOCAL_CACHE_SIZE_IN_BYTES: '10000000' },
    ...{ REDIS_SOCKET_TYPE: 'tcp', REDIS_URL: `127.0.0.1:${redis.port}` },
    ...{ REDIS_POOL_SIZE: '2', ...settings },
    ...{ RUNTIME_ROOT: folderWith('app/config/bench.yaml', configOf(unit)), RUNTIME_SUBDIRECTORY: 'app' },
  }).start();
  return serviceOf(program, `127.0.0.1:${port}`, redis, () => countsIn(redis));
}

export async function envoyRatelimit(binary: string, pipelineWindow: string): Promise<Contender> {
  return contender(await startRatelimit(binary, 'day', { REDIS_PIPELINE_WINDOW: pipelineWindow }));
}

/** `redis_cached` counts in the process and writes behind, so it is not exact across several. */
export async function limitador(binary: string, store: 'redis' | 'redis_cached'): Promise<Contender> {
  const redis = await startRedis();
  const port = await freePort();
  const limit = {
    namespace: 'bench',
    max_value: LIMIT,
    seconds: 86_400,
    conditions: [],
    variables: ['descriptors[0].user'],
  };
  const program = await new Program(
    binary,
    [
      ...[
        '--rls-ip',
        '127.0.0.1',
        '--rls-port',
        `${port}`,
        '--http-ip',
        '127.0.0.1',
        '--http-port',
        `${await freePort()}`,
      ],
      ...[join(folderWith('limits.yaml', [limit]), 'limits.yaml'), store, redis.url],
      ...(store === 'redis' ? [] : ['--max-cached', '100000']),
    ],
    /./,
  ).start();
  const flushed = store === 'redis' ? 0 : 2500;
  return contender(serviceOf(program, `127.0.0.1:${port}`, redis, () => sleep(flushed).then(() => countsIn(redis))));
}
