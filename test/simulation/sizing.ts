import { repeat } from './caller.js';
import { Cluster, connect, spawn } from './cluster.js';
import { enter, World } from './world.js';

const [CLIENTS, NODES, TENANTS] = [1000, 30, 100];
const [FROM, UNTIL] = [4000, 6000];
const RULES = {
  limits: {
    site: { limit: 100_000, per: '1s', burst: 100_000 },
    tenant: { limit: 1000, per: '1s', burst: 1000 },
    login: { limit: 5, per: '1m' },
  },
  breakers: { payments: {} },
};

/** Counts the messages of a large, healthy fleet. See docs/sizing.md. */
export async function measureFleet(): Promise<Record<string, number>> {
  const world = enter(new World(1));
  const cluster = new Cluster(NODES, RULES);
  const calls = { made: 0, refused: 0 };
  for (let i = 0; i < CLIENTS; i++) {
    world.at(world.between(500, 1500), spawn(`client${i}`, 0), async () => {
      const weir = await connect(cluster.addresses);
      const ask = async (rule: string, key: string) => {
        const { allowed, degraded } = await weir.acquire(rule, key);
        calls.made++;
        if (!allowed) calls.refused++;
        if (degraded) world.fail('a healthy fleet made a degraded decision');
      };
      repeat(60, UNTIL, () =>
        Promise.all([ask('site', ''), ask('tenant', `${i % TENANTS}`), weir.protect('payments', () => 0)]),
      );
      repeat(1, UNTIL, () => ask('login', `${world.steps}`));
    });
  }
  const { nodes, redis, etcd } = cluster;
  const totals = () => [
    calls.made,
    calls.refused,
    redis.calls,
    redis.steps,
    etcd.writes,
    ...nodes.map((node) => node.received),
  ];
  await world.run(FROM, () => {});
  const before = totals();
  await world.run(UNTIL, () => {});
  if (world.failure) throw new Error(world.failure);
  const rates = totals().map((total, i) => Math.round(((total - before[i]!) * 1000) / (UNTIL - FROM)));
  const [decisions, refusals, redisCalls, redisSteps, etcdWrites, ...messages] = rates as [
    number,
    number,
    number,
    number,
    number,
  ];
  const sorted = (messages as number[]).sort((a, b) => a - b);
  return {
    decisions,
    refusals,
    medianNode: sorted[NODES / 2]!,
    busiestNode: sorted.at(-1)!,
    redisCalls,
    redisSteps,
    etcdWrites,
  };
}
