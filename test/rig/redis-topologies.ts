import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { freePort, Program, scratchFolder } from './processes.js';
import { type Server, startRedis, until } from './servers.js';

const SLOTS = 16_384;

/** Runs one command on a connection of its own. */
export async function command(server: { port: number }, name: string, ...args: (string | number)[]): Promise<unknown> {
  const redis = new Redis(server.port, '127.0.0.1', { retryStrategy: () => null }).on('error', () => {});
  return redis.call(name, ...args).finally(() => redis.disconnect());
}

export interface SentinelSet {
  url: string;
  primary: Server;
  replica: Server;
  sentinel: Program & { port: number };
}

/** A primary, its replica, and a sentinel that is ready to promote it. */
export async function startSentinel(): Promise<SentinelSet> {
  const primary = await startRedis('--repl-diskless-sync-delay', '0');
  const replica = await startRedis('--replicaof', '127.0.0.1', `${primary.port}`, '--repl-diskless-sync-delay', '0');
  await until('the replica is in step', async () => /link_status:up/.test(`${await command(replica, 'info')}`));
  const port = await freePort();
  const folder = scratchFolder();
  const settings = [
    'bind 127.0.0.1',
    `port ${port}`,
    `dir "${folder}"`,
    `sentinel monitor weir 127.0.0.1 ${primary.port} 1`,
    'sentinel down-after-milliseconds weir 1000',
    'sentinel failover-timeout weir 3000',
  ];
  const file = join(folder, 'sentinel.conf');
  writeFileSync(file, settings.join('\n'));
  const sentinel = Object.assign(await new Program('redis-server', [file, '--sentinel'], /\+slave/).start(), { port });
  await until('the sentinel knows the replica', async () =>
    /link-status"[,:]"ok/.test(JSON.stringify(await command(sentinel, 'sentinel', 'replicas', 'weir'))),
  );
  return { url: `redis+sentinel://127.0.0.1:${port}/weir`, primary, replica, sentinel };
}

export interface RedisCluster {
  url: string;
  primaries: Server[];
  /** Moves a slot to the next primary, as `redis-cli --cluster reshard` does. `midway` runs with half of it moved. */
  moveSlot(slot: number, midway?: () => Promise<void>): Promise<void>;
}

export async function startRedisCluster(...extra: string[]): Promise<RedisCluster> {
  const primaries: Server[] = [];
  for (let i = 0; i < 3; i++) {
    const bus = await freePort();
    const tls = extra.includes('--tls-cluster') ? ['--tls-port', `${await freePort()}`] : [];
    const primary = await startRedis('--cluster-enabled', 'yes', '--cluster-port', `${bus}`, ...tls, ...extra);
    await command(
      primary,
      'cluster',
      'addslotsrange',
      Math.ceil((i * SLOTS) / 3),
      Math.ceil(((i + 1) * SLOTS) / 3) - 1,
    );
    await command(primary, 'cluster', 'set-config-epoch', i + 1);
    for (const other of primaries) await command(other, 'cluster', 'meet', '127.0.0.1', primary.port, bus);
    primaries.push(primary);
  }
  for (const primary of primaries) {
    await until('the cluster has formed', async () =>
      /state:ok.*slots_ok:16384/s.test(`${await command(primary, 'cluster', 'info')}`),
    );
  }
  const ids = (await Promise.all(primaries.map((primary) => command(primary, 'cluster', 'myid')))) as string[];
  const moved = new Map<number, number>();
  const moveSlot: RedisCluster['moveSlot'] = async (slot, midway) => {
    const from = moved.get(slot) ?? Math.floor((slot * 3) / SLOTS);
    const to = (from + 1) % 3;
    const [source, target] = [primaries[from]!, primaries[to]!];
    await command(target, 'cluster', 'setslot', slot, 'importing', ids[from]!);
    await command(source, 'cluster', 'setslot', slot, 'migrating', ids[to]!);
    const migrate = async (most: number): Promise<boolean> => {
      const keys = (await command(source, 'cluster', 'getkeysinslot', slot, most)) as string[];
      if (keys.length > 0) await command(source, 'migrate', '127.0.0.1', target.port, '', 0, 5000, 'keys', ...keys);
      return keys.length > 0;
    };
    await migrate(Math.ceil(Number(await command(source, 'cluster', 'countkeysinslot', slot)) / 2));
    await midway?.();
    while (await migrate(10));
    for (const primary of new Set([target, source, ...primaries])) {
      await command(primary, 'cluster', 'setslot', slot, 'node', ids[to]!);
    }
    moved.set(slot, to);
  };
  return { url: `redis+cluster://${primaries.map(({ port }) => `127.0.0.1:${port}`).join()}`, primaries, moveSlot };
}
