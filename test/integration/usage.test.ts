// Usage through the outages of real servers.
import { afterEach, describe, expect, test } from 'vitest';
import { ALGORITHMS, compileLimit } from '../../core/limits/limit.js';
import { CHARGE, step } from '../../core/limits/step.js';
import { adminClient } from '../rig/admin.js';
import { recordedLog } from '../rig/log.js';
import { TcpProxy } from '../rig/proxy.js';
import { command, startRedisCluster } from '../rig/redis-topologies.js';
import { metric, rulesFile, spawnNode, startEtcd, startRedis, until } from '../rig/servers.js';
import { admitted, leased, Stage } from '../rig/stage.js';
import { redisStore } from '../rig/stores.js';
import { elapse } from '../rig/time.js';
import { inTurn, stored } from '../rig/usage.js';

const COUNTING = ALGORITHMS.filter((algorithm) => algorithm !== 'leaky-bucket');
const limits = {
  ...Object.fromEntries(COUNTING.map((algorithm) => [algorithm, { limit: 1000, per: '10y', algorithm }])),
  month: { limit: 1000, per: '30d' },
  open: { limit: 1000, per: '30d', onFailure: 'allow' },
  second: { limit: 10, per: '1s' },
  quick: { limit: 10, per: '1s', burst: 10, mode: 'exact' },
  login: { limit: 5, per: '1m' },
  tokens: { limit: 100_000, per: '1h' },
};
const rules = { limits };
const stage = new Stage();
afterEach(() => stage.close());

async function cluster(size, options = {}) {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  const start = (more = {}) => stage.node({ rules, redis: redis.url, etcd: etcd.url, ...options, ...more });
  const nodes = await Promise.all(Array.from({ length: size }, () => start()));
  await until('all own shards', () => nodes.every((n) => n.status().members.filter((m) => m.shards).length === size));
  return { redis, nodes, start, clients: await Promise.all(nodes.map((node) => stage.client(node.address))) };
}

describe('what is admitted in an outage is charged once, at its time', () => {
  async function serve(weir) {
    for (const rule of [...COUNTING, 'open']) {
      await inTurn(weir, rule, 1);
      expect(await admitted(49, () => weir.acquire(rule, 'a'))).toBe(49);
    }
    for (const rule of ['second', 'quick']) expect(await admitted(10, () => weir.acquire(rule, 'a'))).toBe(10);
    // Their second must end while the server hangs, and so cannot be asked.
    await elapse(1100);
  }

  async function expectCharged(weir) {
    for (const rule of [...COUNTING, 'open']) expect((await stored(weir, rule)).remaining, rule).toBe(950);
    for (const rule of ['second', 'quick']) expect((await stored(weir, rule)).remaining, rule).toBe(10);
    expect((await stored(weir, 'open')).resetMs).toBeLessThan(30 * 86_400_000 - 1000);
  }

  test('while Redis hangs', async () => {
    const redis = await startRedis();
    const weir = await stage.client((await stage.node({ rules, redis: redis.url, storeTimeoutMs: 200 })).address);
    await stored(weir, 'month');
    redis.signal('SIGSTOP');
    await serve(weir);
    redis.signal('SIGCONT');
    await expectCharged(weir);
  });

  test('while the primaries of a Redis Cluster hang', async () => {
    const { url, primaries } = await startRedisCluster();
    const weir = await stage.client((await stage.node({ rules, redis: url, storeTimeoutMs: 200 })).address);
    for (const rule in limits) await stored(weir, rule);
    for (const primary of primaries) primary.signal('SIGSTOP');
    await serve(weir);
    for (const primary of primaries) primary.signal('SIGCONT');
    await expectCharged(weir);
  });

  test.each(['memory', 'Redis'])('while a node on %s hangs', async (store) => {
    const redis = store === 'Redis' ? ['--redis', (await startRedis()).url, '--store-timeout', '20s'] : [];
    const node = await spawnNode('--rules', rulesFile(rules), ...redis);
    const weir = await stage.client(node.address, { deadlineMs: 400 });
    await stored(weir, 'month');
    node.signal('SIGSTOP');
    await serve(weir);
    node.signal('SIGCONT');
    await expectCharged(weir);
  });

  test('when Redis ran a call whose answer was lost', async () => {
    const redis = await startRedis();
    const way = stage.keep(await TcpProxy.open(redis.port));
    const node = await stage.node({ rules, redis: `redis://${way.address}`, storeTimeoutMs: 2000 });
    const weir = await stage.client(node.address);
    await stored(weir, 'month');
    way.delayMs = 500;
    const first = weir.acquire('month', 'a');
    await until('Redis has run it', async () => (await command(redis, 'exists', 'weir:month:a')) === 1);
    way.cut();
    await first;
    await inTurn(weir, 'month', 9);
    way.delayMs = 0;
    way.mend();
    expect((await stored(weir, 'month')).remaining).toBe(990);
  });

  test('while Redis is full, settlements included', async () => {
    const redis = await startRedis();
    const weir = await stage.client((await stage.node({ rules, redis: redis.url })).address);
    const estimate = await weir.acquire('month', 'a', { cost: 10 });
    await command(redis, 'config', 'set', 'maxmemory', 1);
    expect(await weir.settle(estimate, 100)).toBe(true);
    await inTurn(weir, 'month', 5);
    await command(redis, 'config', 'set', 'maxmemory', 0);
    expect((await stored(weir, 'month')).remaining).toBe(895);
  });

  test('by every node, even one that is replaced before Redis is back', async () => {
    const { redis, nodes, clients, start } = await cluster(2);
    await redis.stop();
    for (const weir of clients) await inTurn(weir, 'month', 20);
    for (const node of nodes) await node.close();
    const weir = await stage.client((await start()).address);
    await redis.start();
    expect((await stored(weir, 'month')).remaining).toBe(960);
  });

  test('before the first contact, and as settled meanwhile', async () => {
    const first = await stage.node({ rules });
    await first.close();
    const weir = await stage.client(first.address, { connectTimeoutMs: 50 });
    await inTurn(weir, 'month', 3);
    await stage.node({ rules, listen: first.address }).then(async (node) => {
      expect((await stored(weir, 'month')).remaining).toBe(997);
      await node.close();
    });
    await until('it is cut off', async () => (await weir.peek('month', 'b')).degraded);
    expect(await weir.settle(await weir.acquire('month', 'b', { cost: 100 }), 64)).toBe(true);
    await stage.node({ rules, listen: first.address });
    expect((await stored(weir, 'month', 'b')).remaining).toBe(936);
  });

  test('however often its write-back is sent', async () => {
    const node = await stage.node({ rules, redis: (await startRedis()).url });
    const plain = stage.plain(node.address);
    const send = (fields) =>
      plain.report({
        writeBack: { id: 'x', admitted: [{ rule: 'month', key: 'a', tokens: [3, 4], ageMs: [9000, 5], ...fields }] },
      });
    await expect(send({ ageMs: [5, 9000] })).rejects.toThrow('oldest admissions first');
    await expect(send({ tokens: [-3, 4] })).rejects.toThrow('tokens must be');
    await expect(send({ rule: '#once' })).rejects.toThrow('unknown rule');
    for (let i = 0; i < 3; i++) await send();
    expect(await plain.acquire({ peek: true, checks: [{ rule: 'month', key: 'a' }] })).toMatchObject({
      remaining: 993,
    });
  });
});

describe('with every node down', () => {
  test('a client goes on from the last level that it heard', async () => {
    const node = await stage.node({ rules });
    const weir = await stage.client(node.address);
    for (const rule of COUNTING) {
      await weir.acquire(rule, 'spent', { cost: 1000 });
      await weir.acquire(rule, 'nearly', { cost: 997 });
      await weir.settle(await weir.acquire(rule, 'settled'), 1000);
    }
    await node.close();
    for (const rule of COUNTING) {
      for (const key of ['spent', 'settled']) {
        expect(await weir.peek(rule, key), rule).toMatchObject({ allowed: false, remaining: 0, degraded: true });
        expect((await weir.acquire(rule, key)).retryAfterMs, rule).toBeGreaterThan(3_600_000);
      }
      expect(await admitted(10, () => weir.acquire(rule, 'nearly')), rule).toBe(3);
    }
  });

  test('also on a key that it spent through a lease', async () => {
    const node = await stage.node({ rules: { limits: { busy: { limit: 100_000, per: '1h', burst: 100_000 } } } });
    const weir = await stage.client(node.address);
    await leased(weir, 'busy', 'a');
    const other = await stage.client(node.address);
    const { remaining } = await other.acquire('busy', 'a', { cost: 95_000 });
    await until('a grant has told of it', () => weir.tryLocal('busy', 'a')?.remaining < 50_000);
    await other.close();
    await node.close();
    await until('the lease is gone', async () => (await weir.peek('busy', 'a')).remaining > 1000);
    expect((await weir.peek('busy', 'a')).remaining).toBeLessThan(remaining + 2000);
  });

  test("each user's first call passes, whatever it costs and however many clients there are", async () => {
    const node = await stage.node({ rules });
    const clients = await Promise.all(Array.from({ length: 20 }, () => stage.client(node.address)));
    await node.close();
    const last = clients.at(-1);
    for (const [rule, cost] of [
      ['login', 1],
      ['tokens', 8000],
      ['token-bucket', 1000],
    ]) {
      expect(await admitted(1000, (i) => clients[i % 20].acquire(rule, `${i}`, { cost }))).toBe(1000);
      expect(await admitted(5, () => last.acquire(rule, 'again', { cost }))).toBe(1);
    }
  });
});

describe('nodes go on from the levels that any of them heard', () => {
  const checks = COUNTING.flatMap((rule) => ['a', 'b', 'c', 'd'].map((key) => [rule, key]));
  const spend = async (weir) => {
    for (const [rule, key] of checks) await weir.acquire(rule, key, { cost: 997 });
  };
  const expectThreeLeft = async (weir) => {
    for (const [rule, key] of checks) expect(await admitted(10, () => weir.acquire(rule, key)), rule).toBe(3);
  };

  test('while Redis is down', async () => {
    const { redis, clients } = await cluster(3);
    await spend(clients[0]);
    await redis.stop();
    await expectThreeLeft(clients[1]);
  });

  test('also one that has since left', async () => {
    const { redis, nodes, clients } = await cluster(2);
    await spend(clients[0]);
    await nodes[0].close();
    await redis.stop();
    await expectThreeLeft(clients[1]);
  });

  test.each(['restarted empty', 'flushed', 'restarted from a snapshot'])(
    'when Redis is %s, which is reported',
    async (how) => {
      const { log, text } = recordedLog();
      const { redis, nodes, clients } = await cluster(2, { log });
      await clients[0].acquire('month', 'a', { cost: 5 });
      if (how.endsWith('snapshot')) await command(redis, 'save');
      await clients[0].acquire('month', 'a', { cost: 5 });
      await spend(clients[0]);
      if (how === 'flushed') await command(redis, 'flushall');
      else await redis.stop().then(() => redis.start());
      await expectThreeLeft(clients[1]);
      expect((await stored(clients[1], 'month')).remaining).toBe(990);
      for (const [rule, key] of checks) expect((await stored(clients[1], rule, key)).remaining).toBe(0);
      expect(text()).toContain('Redis lost data');
      const { problems } = await stage.keep(adminClient(nodes[1].address)).call('getStatus');
      expect(problems.join()).toContain('Redis lost data');
      expect(await metric(nodes[0].httpAddress, 'weir_problems{kind="data-loss"}')).toBe(1);
    },
  );

  test('when Redis comes back empty after every node has been replaced', async () => {
    const { redis, nodes, clients, start } = await cluster(1);
    await clients[0].acquire('month', 'a', { cost: 10 });
    await redis.stop();
    await inTurn(clients[0], 'month', 15);
    const next = await start();
    await until('they know each other', () => nodes[0].status().members.length === 2);
    await nodes[0].close();
    await redis.start();
    expect((await stored(await stage.client(next.address), 'month')).remaining).toBe(975);
    expect(await metric(next.httpAddress, 'weir_problems{kind="data-loss"}')).toBe(1);
  });

  test('but not from one that an operator has reset', async () => {
    const { redis, nodes, clients } = await cluster(2);
    await clients[0].acquire('month', 'a', { cost: 1000 });
    await stage.keep(adminClient(nodes[1].address)).call('resetKey', { rule: 'month', key: 'a' });
    await redis.stop();
    expect((await clients[0].peek('month', 'a')).remaining).toBe(1000);
  });
});

test("when Redis's clock steps back, busy keys go on at their rate and nothing refills twice", async () => {
  const redis = await startRedis();
  // What Redis holds if its clock was a minute ahead until just now.
  const ahead = Date.now() + 60_000;
  const before = stage.keep(await redisStore(redis.url, { now: () => ahead, graceMs: 60_000 }, 'weir'));
  const spent = { second: 10, quick: 10, login: 5 };
  await before.apply(
    Object.entries(spent).map(([rule, cost]) => step(compileLimit(rule, limits[rule]), 'a', CHARGE, cost)),
  );
  const clock = Buffer.alloc(17, 1);
  for (const offset of [1, 9]) clock.writeDoubleLE(ahead, offset);
  await command(redis, 'set', 'weir:#clock', clock);

  const startedAt = performance.now();
  const weir = await stage.client((await stage.node({ rules, redis: redis.url })).address);
  const passed = { second: 0, quick: 0, login: 0 };
  await until('they have had two periods', async () => {
    for (const rule in passed) passed[rule] += await admitted(5, () => weir.acquire(rule, 'a'));
    return passed.second >= 20 && passed.quick >= 20;
  });
  expect(passed.login).toBe(0);
  // Redis's clock may be set right again, which must not expire them.
  expect(await command(redis, 'ttl', 'weir:second:a')).toBeGreaterThan(30);
  expect(Math.max(passed.second, passed.quick)).toBeLessThanOrEqual((performance.now() - startedAt + 100) / 100);
});

test('a value in Redis that is no counter affects only its own key', async () => {
  const redis = await startRedis();
  await command(redis, 'set', 'weir:month:text', 'hello');
  await command(redis, 'set', 'weir:token-bucket:short', '\x01');
  await command(redis, 'hset', 'weir:month:hash', 'a', 1);
  const weir = await stage.client((await stage.node({ rules, redis: redis.url })).address);
  const checks = [
    ['month', 'text'],
    ['month', 'a'],
    ['token-bucket', 'short'],
    ['month', 'hash'],
    ['token-bucket', 'a'],
  ];
  for (const remaining of [999, 998]) {
    const decisions = await Promise.all(checks.map(([rule, key]) => weir.acquire(rule, key)));
    expect(decisions).toMatchObject(checks.map(([, key]) => ({ remaining, degraded: key !== 'a' })));
  }
  expect(await command(redis, 'get', 'weir:month:text')).toBe('hello');
});
