import { writeFileSync } from 'node:fs';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Weir } from '../../client/index.js';
import { runScript } from '../rig/scripts.js';
import { type Cluster, metric, type NodeProcess, startCluster, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const limits = {
  one: { limit: 1, per: '1h' },
  ten: { limit: 10, per: '1h' },
  many: { limit: 1_000_000, per: '1h' },
  api: { limit: 2000, per: '1s', burst: 500 },
};
const stage = new Stage();
let cluster: Cluster;
let nodes: NodeProcess[];
let clients: Weir[];

const each = (name) => Promise.all(nodes.map((node) => metric(node.http, name)));
const sum = (numbers) => numbers.reduce((a, b) => a + b);

beforeAll(async () => {
  cluster = await startCluster({ limits }, 3, '--store-timeout', '10s', '--drain', '20s');
  nodes = cluster.nodes;
  clients = await Promise.all(nodes.map((node) => stage.client(node.address)));
});
afterAll(() => stage.close());

/** A client that knows every node and is connected to `node`. */
async function clientOn(node) {
  for (;;) {
    const others = await metric(node.http, 'weir_clients');
    const weir = await stage.client(cluster.addresses);
    if ((await metric(node.http, 'weir_clients')) > others) return weir;
    await weir.close();
    await until('it has left', async () => sum(await each('weir_clients')) === 0);
  }
}

test('there is one leader, and every shard has one owner', async () => {
  await until(
    'the nodes agree',
    async () => sum(await each('weir_leader')) === 1 && sum(await each('weir_shards')) === 128,
  );
  expect((await each('weir_shards')).sort()).toEqual([42, 43, 43]);
});

test('a limit of one, asked through every node at once, passes one call and expires', async () => {
  expect(await admitted(21, (i) => clients[i % 3].acquire('one', 'a'))).toBe(1);
  const redis = new Redis(cluster.redis.url);
  const keys = await redis.keys('*');
  const lifetimes = await Promise.all(keys.map((key) => redis.pttl(key)));
  redis.disconnect();
  expect(keys.length).toBeGreaterThan(0);
  expect(lifetimes).not.toContain(-1);
});

test('each leased key is planned by its owner alone, whichever node is asked', async () => {
  const callers = nodes.map((node) => stage.plain(node.address));
  const renewals = Array.from({ length: 60 }, (_, i) => ({ rule: 'api', key: `key ${i}`, demand: 100, cost: 1 }));
  let sequence = 0;
  await until('the 60 keys are split between three owners', async () => {
    await Promise.all(callers.map((caller, i) => caller.report({ client: `c${i}`, sequence: ++sequence, renewals })));
    const planned = await each('weir_leased_keys');
    return sum(planned) === 60 && !planned.includes(0);
  });
});

test('client processes share one limit through three nodes', async () => {
  const script = (node) => `
    const weir = await connect('${node.address}', { deadlineMs: 20_000, connectTimeoutMs: 20_000 });
    await weir.acquire('many', 'ready');
    while ((await weir.peek('many', 'ready')).remaining > 1_000_000 - 3) await new Promise((go) => setTimeout(go, 10));
    const run = { start: Date.now(), allowed: 0, refused: 0, local: 0, degraded: 0 };
    while (Date.now() - run.start < 1500 || run.local === 0 || run.refused === 0) {
      const calls = Array.from({ length: 200 }, () => weir.tryLocal('api', 'shared') ?? weir.acquire('api', 'shared'));
      run.local += calls.filter((call) => call.allowed).length;
      for (const d of await Promise.all(calls)) {
        run[d.allowed ? 'allowed' : 'refused']++;
        run.degraded += d.degraded;
      }
      // This paces the load, so that the nodes get their share of the cores.
      await new Promise((go) => setTimeout(go, 5));
    }
    console.log(JSON.stringify({ ...run, end: Date.now() }));
    await weir.close();`;
  const runs = await Promise.all(nodes.map((node) => runScript(script(node))));
  const of = (field) => runs.map((run) => run[field]);
  const elapsedMs = Math.max(...of('end')) - Math.min(...of('start')) + 1;
  expect(sum(of('allowed'))).toBeLessThanOrEqual(500 + 2 * elapsedMs);
  expect(sum(of('allowed'))).toBeGreaterThan(500);
  expect(of('degraded')).toEqual([0, 0, 0]);
  expect(sum(await each('weir_decisions_total{rule="api",outcome="allowed"'))).toBe(sum(of('allowed')));
});

test('a changed file reaches every node and client, and keeps usage', async () => {
  await clients[0].acquire('ten', 'reload', { cost: 4 });
  writeFileSync(
    cluster.file,
    JSON.stringify({ limits: { ...limits, ten: { limit: 6, per: '1h' }, added: limits.one } }),
  );
  for (const weir of clients) await until('it has the rules', () => weir.peek('added').then(Boolean, () => false));
  expect(await admitted(12, (i) => clients[i % 3].acquire('ten', 'reload'))).toBe(2);
});

test('SIGTERM under load moves the client, and no call is lost, degraded or charged twice', async () => {
  await Promise.all(clients.map((weir) => weir.close()));
  await until('they have left', async () => sum(await each('weir_clients')) === 0);
  const [leaving, ...rest] = nodes;
  const weir = await clientOn(leaving);
  let exitCode: number | null | undefined;
  let calls = 0;
  leaving.stop('SIGTERM').then((code) => {
    exitCode = code;
  });
  for (; exitCode === undefined; calls += 20) {
    const decisions = await Promise.all(Array.from({ length: 20 }, () => weir.acquire('many', 'drain')));
    expect(decisions.filter((d) => !d.allowed || d.degraded)).toEqual([]);
  }
  nodes = rest;
  expect(exitCode).toBe(0);
  expect((await weir.peek('many', 'drain')).remaining).toBe(1_000_000 - calls);
  await weir.close();
  await until('its shards are reassigned', async () => `${await each('weir_shards')}` === '64,64');
});

test('kill -9 of the leader resets no counter: its client moves and another node leads', async () => {
  await until(
    'one leads, with no clients',
    async () => sum(await each('weir_leader')) === 1 && sum(await each('weir_clients')) === 0,
  );
  const leader = nodes[(await each('weir_leader')).indexOf(1)];
  const weir = await clientOn(leader);
  await weir.acquire('many', 'kill', { cost: 7 });
  await leader.stop();
  nodes = nodes.filter((node) => node !== leader);
  await until('the client has moved', async () => !(await weir.peek('many', 'kill')).degraded);
  expect((await weir.peek('many', 'kill')).remaining).toBe(1_000_000 - 7);
  await until(
    'the last node has it all',
    async () => `${await each('weir_leader')} ${await each('weir_shards')}` === '1 128',
  );
});
