import { readdirSync, readFileSync } from 'node:fs';
import { Redis } from 'ioredis';
import { afterAll, describe, expect, test } from 'vitest';
import { runWeir } from '../rig/cli.js';
import { healthy, shows, statusOf } from '../rig/health.js';
import { command, startRedisCluster, startSentinel } from '../rig/redis-topologies.js';
import { metric, rulesFile, spawnNode, startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
// The tests mostly wait for heartbeats, so they run together, each on servers of its own.
afterAll(() => stage.close());

const rules = { limits: { ten: { limit: 10, per: '1h' } } };
const nodeOn = (redis, options = {}) => stage.node({ rules, redis, ...options });
const acquire = async (node) => (await stage.client(node.address)).acquire('ten', 'a');
const databases = async (server) => `${await command(server, 'info', 'keyspace')}`.match(/^db\d+/gm) ?? [];
const EVICTING = ['--maxmemory', '4mb', '--maxmemory-policy', 'volatile-lru'];

/** Fails if a node shows any problem but the `expected` one, over enough heartbeats to have found one. */
async function staysHealthy(node, expected?: RegExp) {
  const others = (problems) => problems.filter((problem) => !expected?.test(problem));
  if (expected) await until('nothing else shows', async () => others((await statusOf(node)).problems).length === 0);
  else await healthy(node);
  let first: number | undefined;
  await until('it has checked five times', async () => {
    const { nodes, problems } = await statusOf(node);
    expect(others(problems)).toEqual([]);
    first ??= nodes[0].redisHeartbeats;
    return nodes[0].redisHeartbeats >= first + 5;
  });
}

describe.concurrent('a Redis that is not what the URL says', () => {
  test('shows with its cause, and nothing is written to it', async () => {
    const [{ primary, replica, sentinel }, { primaries }] = await Promise.all([startSentinel(), startRedisCluster()]);
    const at = (scheme, { port }, path = '') => `${scheme}://127.0.0.1:${port}${path}`;
    const cases = [
      [at('redis', primaries[0]), /is a node of a Cluster; use a redis\+cluster/],
      [at('redis', sentinel), /is a sentinel; use a redis\+sentinel/],
      [at('redis', replica), /is a replica/],
      [at('redis+cluster', primary), /is not a Cluster/],
      [at('redis+cluster', sentinel), /is not a Cluster/],
      [at('redis+sentinel', primary, '/weir'), /is not a sentinel/],
      [at('redis', primary, '/99'), /database 99: ERR DB index is out of range/],
      [at('redis+sentinel', sentinel, '/weir/99'), /database 99: ERR DB index is out of range/],
    ] as const;
    await Promise.all(
      cases.map(async ([url, cause]) => {
        const node = await nodeOn(url);
        await shows(node, 'redis-down', cause);
        expect(await acquire(node)).toMatchObject({ allowed: true, degraded: true });
      }),
    );
    for (const server of [primary, ...primaries]) expect(await databases(server)).toEqual([]);
  });

  test('a database that is refused after a reconnect is not swapped for 0', async () => {
    const redis = await startRedis();
    const node = await nodeOn(`${redis.url}/3`);
    expect(await acquire(node)).toMatchObject({ degraded: false });
    await command(redis, 'acl', 'setuser', 'default', '-select');
    await command(redis, 'client', 'kill', 'type', 'normal');
    await shows(node, 'redis-down', /database 3: NOPERM/);
    expect(await acquire(node)).toMatchObject({ degraded: true });
    await command(redis, 'acl', 'setuser', 'default', '+select');
    await healthy(node);
    expect(await databases(redis)).toEqual(['db3']);
  });
});

describe.concurrent('with no traffic', () => {
  test('a Redis that hangs shows on every node, in one sentence, until it wakes', async () => {
    const [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
    const nodes = await Promise.all([1, 2].map(() => nodeOn(redis.url, { etcd: etcd.url, storeTimeoutMs: 1000 })));
    await healthy(nodes[0]);
    redis.signal('SIGSTOP');
    for (const node of nodes) await shows(node, 'redis-down', /^Redis is down.*did not answer/);
    redis.signal('SIGCONT');
    await healthy(nodes[0]);
  });

  test('an ACL that lacks EVALSHA shows', async () => {
    const redis = await startRedis();
    await command(redis, 'acl', 'setuser', 'default', '-evalsha');
    await shows(await nodeOn(redis.url), 'redis-down', /NOPERM.*evalsha/);
  });

  test('each command that the node or any script uses is named if the ACL lacks it', async () => {
    const scripts = readdirSync('lua').map((name) => readFileSync(`lua/${name}`, 'utf8'));
    const inScripts = new Set(scripts.join().match(/(?<=call\(')[A-Z]+/g));
    expect(inScripts).toContain('TIME');
    const redis = await startRedis();
    await Promise.all(
      [...new Set([...inScripts, 'INFO', 'DEL', 'SCAN', 'EVAL'])].map(async (name) => {
        await command(redis, 'acl', 'setuser', name, 'on', '>secret', `~${name}:*`, '+@all', `-${name}`);
        const node = await nodeOn(`redis://${name}:secret@127.0.0.1:${redis.port}`, { namespace: name });
        await shows(node, 'redis-acl', new RegExp(`Redis refuses ${name},`));
        await command(redis, 'acl', 'setuser', name, `+${name}`);
        await healthy(node);
      }),
    );
  });
});

describe.concurrent('the ACL that the manual gives', () => {
  const commandsFor = (row) =>
    readFileSync('docs/node.md', 'utf8')
      .match(`\\| ${row} \\|.*`)[0]
      .match(/(?<=`)[A-Z][A-Z ]+(?=`)/g);
  const allow = (server, ...rows) => {
    const commands = ['The node', 'Its scripts', ...rows]
      .flatMap(commandsFor)
      .map((name) => `+${name.replace(' ', '|')}`);
    return command(server, 'acl', 'setuser', 'weir', 'on', '>secret', '~weir:*', ...commands);
  };
  const asWeir = (url) => url.replace('//', '//weir:secret@');

  test('is enough, for one primary and for a Cluster', async () => {
    const [redis, { url, primaries }] = await Promise.all([startRedis(), startRedisCluster()]);
    await allow(redis, 'A database other than 0');
    for (const primary of primaries) await allow(primary, 'A Cluster');
    await Promise.all(
      [`${redis.url}/2`, url].map(async (each) => {
        const node = await nodeOn(asWeir(each));
        await staysHealthy(node);
        for (const remaining of [9, 8]) expect(await acquire(node)).toMatchObject({ remaining, degraded: false });
      }),
    );
  });
});

describe.concurrent('a Redis that can evict', () => {
  test('is refused at the start, though it refuses CONFIG', async () => {
    const { url } = await startRedis(...EVICTING, '--rename-command', 'config', '');
    expect(await runWeir(['serve', '--rules', rulesFile(rules), '--listen', '127.0.0.1:0', '--redis', url])).toEqual({
      code: 1,
      output: expect.stringMatching(/maxmemory-policy volatile-lru.*--allow-eviction/),
    });
  });

  test('is refused if it is one primary of a Cluster', async () => {
    const { url, primaries } = await startRedisCluster('--maxmemory', '100mb');
    await command(primaries[2], 'config', 'set', 'maxmemory-policy', 'allkeys-lfu');
    await expect(nodeOn(url)).rejects.toThrow('maxmemory-policy allkeys-lfu');
  });

  test('is none while it has no maxmemory, and shows when it gets one', async () => {
    const redis = await startRedis('--maxmemory-policy', 'volatile-lru');
    const node = await nodeOn(redis.url);
    await healthy(node);
    await command(redis, 'config', 'set', 'maxmemory', '100mb');
    await shows(node, 'redis-can-evict', /maxmemory-policy volatile-lru/);
    await command(redis, 'config', 'set', 'maxmemory-policy', 'noeviction');
    await healthy(node);
  });

  test('shows if it was down at the start', async () => {
    const redis = await startRedis(...EVICTING);
    await redis.stop();
    const node = await nodeOn(redis.url);
    await redis.start();
    await shows(node, 'redis-can-evict', /maxmemory-policy volatile-lru/);
  });

  test('is used with the flag, and its evictions are reported', async () => {
    const redis = await startRedis(...EVICTING);
    const node = await spawnNode('--rules', rulesFile(rules), '--redis', redis.url, '--allow-eviction');
    await healthy(node);
    const other = new Redis(redis.url);
    for (let i = 0; i < 100; i++) await other.setex(`other:${i}`, 3600, Buffer.alloc(100_000));
    other.disconnect();
    await shows(node, 'redis-evicted', /Redis has evicted keys/);
    expect(await metric(node.http, 'weir_store_evictions_total')).toBeGreaterThan(0);
    await until('it is logged', () => node.output.includes('Redis evicted keys'));
  });
});

describe.concurrent('the nodes of one cluster', () => {
  const stores = async () => {
    const [etcd, redis, other] = await Promise.all([startEtcd(), startRedis(), startRedis()]);
    const member = (url, options = {}) => nodeOn(url, { etcd: etcd.url, ...options });
    const first = await member(redis.url);
    await healthy(first);
    return { redis, other, member, first };
  };

  test('refuse another database or server, and take another spelling, also after Redis came back empty', async () => {
    const { redis, other, member, first } = await stores();
    const refusal = `another Redis database than the cluster's nodes (${first.address})`;
    await Promise.all([`${redis.url}/1`, other.url].map((url) => expect(member(url)).rejects.toThrow(refusal)));
    await redis.stop();
    await redis.start();
    await staysHealthy(await member(`redis://localhost:${redis.port}/0`), /Redis lost data/);
    expect(await statusOf(first)).toMatchObject({ nodes: { length: 2 }, lost: [] });
  });

  test('show it when a Redis that was down at the start turns out to be another', async () => {
    const { other, member, first } = await stores();
    await other.stop();
    const second = await member(other.url);
    await other.start();
    await shows(
      first,
      'redis-differs',
      new RegExp(`^${first.address}: .*another Redis database than ${second.address}`),
    );
    await shows(second, 'redis-differs', new RegExp(`^${second.address}: .*than ${first.address}`));
    await second.close();
    await healthy(first);
  });

  test('can move to a new Redis: one by one with the flag, all at once, or when the old one is gone', async () => {
    const { redis, other, member, first } = await stores();
    const second = await member(other.url, { allowRedisMove: true });
    await shows(second, 'redis-differs', /another Redis database/);
    await first.close();
    await healthy(second);
    await second.close();
    const third = await member(redis.url);
    await healthy(third);
    await redis.stop();
    const fourth = await member(other.url);
    await third.close();
    await healthy(fourth);
  });

  test('can join after a failover', async () => {
    const [etcd, { url, primary, sentinel }] = await Promise.all([startEtcd(), startSentinel()]);
    await healthy(await nodeOn(url, { etcd: etcd.url }));
    await primary.stop();
    await until('the replica is promoted', () => sentinel.output.includes('+switch-master'));
    const { nodes } = await statusOf(await nodeOn(url, { etcd: etcd.url }));
    expect(nodes).toHaveLength(2);
  });
});

describe.concurrent('a Redis and a namespace', () => {
  test.each([
    ['no etcd', 0],
    ['an etcd and none', 1],
    ['an etcd each', 2],
  ])('that nodes with %s share show on each, until one leaves', async (_, count) => {
    const [redis, ...etcds] = await Promise.all([startRedis(), ...Array.from({ length: count }, () => startEtcd())]);
    const [a, b] = await Promise.all([0, 1].map((i) => nodeOn(redis.url, { etcd: etcds[i]?.url })));
    await shows(a, 'namespace-shared', new RegExp(`also used by ${b.address}.*same --etcd.*own --namespace`));
    await shows(b, 'namespace-shared', new RegExp(`also used by ${a.address}`));
    await b.close();
    await healthy(a);
  });

  test('are not shared with a node that was killed, or with another namespace', async () => {
    const redis = await startRedis();
    await nodeOn(redis.url, { namespace: 'other' });
    await (await spawnNode('--rules', rulesFile(rules), '--redis', redis.url)).stop();
    await staysHealthy(await nodeOn(redis.url));
  });

  test('keep a roster in a newer format as it is', async () => {
    const redis = await startRedis();
    await command(redis, 'set', 'weir:#nodes', '{"format":2}');
    await healthy(await nodeOn(redis.url));
    expect(await command(redis, 'get', 'weir:#nodes')).toBe('{"format":2}');
  });
});
