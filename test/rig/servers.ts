import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { RulesDocument } from '../../core/rules/rules.js';
import { assetPath } from '../../server/support/assets.js';
import { freePort, Program, scratchFolder } from './processes.js';

export const WEIR: string = assetPath('dist/server/cli/main.js');

export type Server = Program & { url: string; port: number };
export type NodeProcess = Program & { address: string; http: string };

export async function startRedis(...extra: string[]): Promise<Server> {
  const port = await freePort();
  const args = ['--bind', '127.0.0.1', '--port', `${port}`, '--save', '', '--dir', scratchFolder(), ...extra];
  const redis = await new Program('redis-server', args, /Ready to accept connections/).start();
  return Object.assign(redis, { url: `redis://127.0.0.1:${port}`, port });
}

/** The members of one etcd cluster. */
export async function startEtcds(count: number, ...extra: string[]): Promise<Server[]> {
  const members = await Promise.all(
    Array.from({ length: count }, async () => ({
      port: await freePort(),
      peer: `http://127.0.0.1:${await freePort()}`,
    })),
  );
  const cluster = members.map(({ port, peer }) => `${port}=${peer}`).join();
  return Promise.all(
    members.map(async ({ port, peer }) => {
      const url = `http://127.0.0.1:${port}`;
      const args = [
        ...['--name', `${port}`, '--data-dir', scratchFolder(), '--initial-cluster', cluster],
        ...['--listen-client-urls', url, '--advertise-client-urls', url],
        ...['--listen-peer-urls', peer, '--initial-advertise-peer-urls', peer],
        ...extra,
      ];
      return Object.assign(await new Program('etcd', args, /ready to serve client requests/).start(), { url, port });
    }),
  );
}

export async function startEtcd(...extra: string[]): Promise<Server> {
  return (await startEtcds(1, ...extra))[0]!;
}

/** JSON is YAML. */
export function rulesFile(rules: RulesDocument | string): string {
  const file = join(scratchFolder(), 'weir.yaml');
  writeFileSync(file, typeof rules === 'string' ? rules : JSON.stringify(rules));
  return file;
}

/** Runs the built `weir serve` on free ports. */
export async function spawnNode(...flags: string[]): Promise<NodeProcess> {
  const address = `127.0.0.1:${await freePort()}`;
  const http = `127.0.0.1:${await freePort()}`;
  const args = [WEIR, 'serve', '--listen', address, '--http', http, ...flags];
  return Object.assign(await new Program(process.execPath, args, /Weir is listening/).start(), { address, http });
}

/** The sum of a node's series that start with `prefix`, such as `weir_decisions_total{rule="api"`. */
export async function metric(http: string, prefix: string): Promise<number> {
  const lines = (await (await fetch(`http://${http}/metrics`)).text()).split('\n');
  return lines.filter((line) => line.startsWith(prefix)).reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export async function until(what: string, holds: () => boolean | Promise<boolean>, ms: number = 30_000): Promise<void> {
  const endAt = performance.now() + ms;
  while (!(await holds())) {
    if (performance.now() > endAt) throw new Error(`gave up waiting until ${what}`);
    await sleep(20);
  }
}

export interface Cluster {
  redis: Server;
  etcd: Server;
  nodes: NodeProcess[];
  /** The nodes' rules file. */
  file: string;
  /** For `connect`. */
  addresses: string;
  stop(): Promise<void>;
}

/** etcd, Redis and `size` node processes. Resolves when every node owns shards. */
export async function startCluster(rules: RulesDocument | string, size: number, ...flags: string[]): Promise<Cluster> {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  const file = rulesFile(rules);
  const all = ['--rules', file, '--redis', redis.url, '--etcd', etcd.url, ...flags];
  const nodes = await Promise.all(Array.from({ length: size }, () => spawnNode(...all)));
  await until('the shards are spread', async () => {
    const shards = await Promise.all(nodes.map((node) => metric(node.http, 'weir_shards')));
    return Math.max(...shards) - Math.min(...shards) <= 1 && !shards.includes(0);
  });
  const stop = async (): Promise<void> => {
    await Promise.all([...nodes, redis, etcd].map((program) => program.stop()));
  };
  return { redis, etcd, nodes, file, addresses: nodes.map((node) => node.address).join(), stop };
}
