// Starts envoyproxy/ratelimit and Weir on the same files, on loopback. Each gives undefined if it refuses them.
import { randomUUID } from 'node:crypto';
import { copyFileSync, mkdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { WeirError } from '../../core/error.js';
import type { EnvoyOptions } from '../../server/config/envoy/options.js';
import { startNode } from '../../server/index.js';
import { type EnvoyCaller, envoyCaller } from '../../test/rig/envoy.js';
import { freePort, Program, scratchFolder } from '../../test/rig/processes.js';
import { type Server, until } from '../../test/rig/servers.js';

export interface Service {
  readonly caller: EnvoyCaller;
  stop(): Promise<unknown>;
}

/** A runtime root with the files in `app/config`. */
export function rootWith(files: readonly string[]): string {
  const root = scratchFolder();
  mkdirSync(join(root, 'app/config'), { recursive: true });
  for (const file of files) copyFileSync(file, join(root, 'app/config', basename(file)));
  return root;
}

export async function startPeer(
  binary: string,
  root: string,
  redis: Server,
  modes: EnvoyOptions,
): Promise<Service | undefined> {
  const [http, grpc, debug] = [await freePort(), await freePort(), await freePort()];
  const program = await new Program(binary, [], /(Successfully loaded|Error loading) new configuration/, {
    ...{ HOST: '127.0.0.1', GRPC_HOST: '127.0.0.1', DEBUG_HOST: '127.0.0.1' },
    ...{ PORT: `${http}`, GRPC_PORT: `${grpc}`, DEBUG_PORT: `${debug}` },
    ...{ USE_STATSD: 'false', DISABLE_STATS: 'true', LOG_LEVEL: 'info' },
    ...{ REDIS_SOCKET_TYPE: 'tcp', REDIS_URL: `127.0.0.1:${redis.port}` },
    ...{ RUNTIME_ROOT: root, RUNTIME_SUBDIRECTORY: 'app', RUNTIME_WATCH_ROOT: 'false' },
    MERGE_DOMAIN_CONFIG: `${modes.envoyMerge ?? false}`,
    SHADOW_MODE: `${modes.envoyShadow ?? false}`,
    QUOTA_MODE: `${modes.envoyQuota ?? false}`,
    LIMIT_RESPONSE_HEADERS_ENABLED: `${modes.envoyHeaders ?? false}`,
    RESPONSE_DYNAMIC_METADATA: `${modes.envoyMetadata ?? false}`,
  }).start();
  if (program.output.includes('Error loading')) return program.stop().then(() => undefined);
  const caller = envoyCaller(`127.0.0.1:${grpc}`, `127.0.0.1:${http}`);
  const unknown = { domain: 'unknown', descriptors: [{ entries: [] }] };
  await until('it serves HTTP', () => caller.json(unknown).then(Boolean, () => false));
  await until('it serves gRPC', () => caller.grpc(unknown).then(Boolean, () => false));
  return { caller, stop: () => program.stop().then(caller.close) };
}

export async function startWeir(root: string, redis: Server, modes: EnvoyOptions): Promise<Service | undefined> {
  try {
    const node = await startNode({
      ...modes,
      envoyConfig: join(root, 'app/config'),
      ...{ listen: '127.0.0.1:0', http: '127.0.0.1:0', redis: redis.url, namespace: randomUUID() },
      ...{ storeTimeoutMs: 10_000, drainMs: 0 },
    });
    const caller = envoyCaller(node.address, node.httpAddress!);
    return { caller, stop: () => node.close().then(caller.close) };
  } catch (error) {
    if (error instanceof WeirError && error.code === 'invalid-rules') return undefined;
    throw error;
  }
}
