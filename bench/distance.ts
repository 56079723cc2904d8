// How much of a limit with a small burst is delivered when Redis, the key's owner or the node is far away.
// node dist/bench/distance.js [ROUND_TRIP_MS] [SECONDS] [CALLS_A_SECOND]
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../test/rig/processes.js';
import { TcpProxy } from '../test/rig/proxy.js';
import { startEtcd, startRedis, until } from '../test/rig/servers.js';
import { Stage } from '../test/rig/stage.js';

const [tripMs = 40, seconds = 10, offered = 1000] = process.argv.slice(2).map(Number);
const RATE = 500;
const limit = { limit: RATE, per: '1s', burst: 25 };
const rules = { limits: { leased: limit, exact: { ...limit, mode: 'exact' as const } } };
const stage = new Stage();
const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);

async function distant(port: number): Promise<string> {
  const proxy = stage.keep(await TcpProxy.open(port));
  proxy.delayMs = tripMs / 2;
  return proxy.address;
}

/** Each gives the addresses of the nodes, for a client each. */
const layouts: Record<string, (namespace: string) => Promise<string[]>> = {
  redis: async (namespace) => {
    const { address } = await stage.node({ rules, namespace, redis: `redis://${await distant(redis.port)}` });
    return [address];
  },
  node: async (namespace) => {
    const { address } = await stage.node({ rules, namespace, redis: redis.url });
    return [await distant(Number(address.split(':')[1]))];
  },
  owner: async (namespace) => {
    const shared = { rules, namespace, redis: redis.url, etcd: etcd.url };
    const ports = [await freePort(), await freePort()];
    const nodes = await Promise.all(
      ports.map(async (port) => stage.node({ ...shared, listen: `127.0.0.1:${port}`, advertise: await distant(port) })),
    );
    await until('both own shards', () => nodes.every((n) => n.status().members.filter((m) => m.shards).length === 2));
    return nodes.map((node) => node.address);
  },
};

async function delivered(address: string, rule: string, key: string): Promise<string> {
  const weir = await stage.client(address);
  const from = performance.now() + 1000;
  const to = from + seconds * 1000;
  const calls: Promise<boolean>[] = [];
  for (let now = performance.now(); now < to; now = performance.now()) {
    while (calls.length < ((now - from + 1000) * offered) / 1000) {
      calls.push(weir.acquire(rule, key).then(({ allowed }) => allowed && now >= from));
    }
    await sleep(2);
  }
  const admitted = (await Promise.all(calls)).filter(Boolean).length;
  await weir.close();
  return `${((100 * admitted) / (Math.min(RATE, offered) * seconds)).toFixed(1)}%`;
}

for (const [far, layout] of Object.entries(layouts)) {
  const addresses = await layout(far);
  for (const address of addresses) {
    const parts = await Promise.all(Object.keys(rules.limits).map((rule) => delivered(address, rule, 'a')));
    console.log(`${far} ${tripMs} ms away: leased ${parts[0]}, exact ${parts[1]}`);
  }
}
await stage.close();
