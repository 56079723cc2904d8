// A cluster for the faults of nodes and etcd, with a client that reads what it stores.
import { Etcd3 } from 'etcd3';
import { sum } from '../../bench/rows.js';
import type { ConnectOptions } from '../../client/index.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { SHARDS } from '../../core/sharding/shards.js';
import { TcpProxy } from '../rig/proxy.js';
import {
  metric,
  type NodeProcess,
  rulesFile,
  type Server,
  spawnNode,
  startEtcds,
  startRedis,
  until,
} from '../rig/servers.js';
import { RULES } from './load.js';
import { clientPatience, nodePatience } from './patience.js';

export const SITE_RULES = {
  ...RULES,
  breakers: { payments: { failures: 5, window: '1m', openFor: '500ms' } },
} as const satisfies RulesDocument;

/** Each node has its own rules file, and its own way to etcd. */
export type SiteNode = NodeProcess & { file: string; ways: TcpProxy[] };

export class Site {
  readonly nodes: SiteNode[] = [];
  readonly admin: Etcd3;

  private constructor(
    readonly etcds: readonly Server[],
    private readonly redis: Server,
    private readonly short: boolean,
  ) {
    this.admin = new Etcd3({ hosts: etcds[0]!.url, grpcOptions: { 'grpc.enable_http_proxy': 0 } });
  }

  static async open(short: boolean, size: number, members: number = 1): Promise<Site> {
    const [etcds, redis] = await Promise.all([startEtcds(members), startRedis()]);
    const site = new Site(etcds, redis, short);
    await site.grow(size);
    return site;
  }

  get options(): ConnectOptions {
    return clientPatience(this.short);
  }

  /** For `count` clients that know every node. */
  targets(count: number): string[] {
    return Array(count).fill(this.nodes.map((node) => node.address).join());
  }

  async grow(by: number): Promise<void> {
    await Promise.all(Array.from({ length: by }, () => this.add()));
    await this.settled();
  }

  /** Resolves once these nodes share all shards evenly, and one of them leads. */
  settled(nodes: readonly SiteNode[] = this.nodes): Promise<void> {
    return until('the shards are spread', async () => {
      const shards = await this.read('weir_shards', nodes);
      const even = sum(shards) === SHARDS && Math.max(...shards) - Math.min(...shards) <= 1;
      return even && sum(await this.read('weir_leader', nodes)) === 1;
    });
  }

  read(series: string, nodes: readonly SiteNode[] = this.nodes): Promise<number[]> {
    return Promise.all(nodes.map((node) => metric(node.http, series)));
  }

  async leader(): Promise<SiteNode> {
    await this.settled();
    return leaderOf(this.nodes, (node) => metric(node.http, 'weir_leader'));
  }

  without(node: SiteNode): SiteNode[] {
    return this.nodes.filter((each) => each !== node);
  }

  async record<T>(key: string): Promise<T> {
    return (await this.admin.get(`weir/${key}`).json()) as T;
  }

  close(): void {
    this.admin.close();
    for (const way of this.nodes.flatMap((node) => node.ways)) way.close();
  }

  private async add(): Promise<void> {
    const ways = await Promise.all(this.etcds.map(({ port }) => TcpProxy.open(port)));
    const file = rulesFile(SITE_RULES);
    const etcd = ways.map((way) => way.address).join();
    const patience = nodePatience(this.short);
    const node = await spawnNode('--rules', file, '--redis', this.redis.url, '--etcd', etcd, ...patience);
    this.nodes.push(Object.assign(node, { file, ways }));
  }
}

/** The member whose gauge is 1. During an election there is none. */
export async function leaderOf<T>(members: readonly T[], gauge: (member: T) => Promise<number>): Promise<T> {
  let leader: T | undefined;
  await until('one leads', async () => {
    leader = members[(await Promise.all(members.map(gauge))).indexOf(1)];
    return leader !== undefined;
  });
  return leader!;
}

export async function timed(work: Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await work;
  return performance.now() - startedAt;
}

/** Whether it comes true in time. */
export function eventually(holds: () => boolean | Promise<boolean>): Promise<boolean> {
  return until('it holds', holds, 15_000).then(
    () => true,
    () => false,
  );
}
