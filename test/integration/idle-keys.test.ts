// A key that nobody touches keeps its usage when its rule comes to count for longer.
import { afterAll, expect, test, vi } from 'vitest';
import { Rule } from '../../core/rules/rules.js';
import { adminClient } from '../rig/admin.js';
import { command, startRedisCluster } from '../rig/redis-topologies.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';
import { inTurn, stored } from '../rig/usage.js';

const stage = new Stage();
afterAll(() => stage.close());

/** Of the keys whose names end so, in milliseconds. */
async function longestTtl(servers, ending) {
  const ttls = [];
  for (const server of servers) {
    for (const key of await command(server, 'keys', `*${ending}`)) ttls.push(await command(server, 'pttl', key));
  }
  expect(ttls).not.toEqual([]);
  return Math.max(...ttls);
}

test.concurrent('an idle key in Redis keeps its usage when its rule comes to count for longer', async () => {
  const [{ url, primaries }, etcd, witness] = await Promise.all([startRedisCluster(), startEtcd(), startRedis()]);
  const over = (per) => ({
    window: { limit: 10, per },
    log: { limit: 10, per, algorithm: per === '2s' ? 'sliding-log' : 'sliding-window' },
    bucket: { limit: 10, per: '1s', burst: 10, overrides: { a: { per } } },
    overridden: { limit: 10, per: '10y', overrides: per === '2s' ? { a: { per } } : undefined },
  });
  const before = over('2s');
  const node = await stage.node({ rules: { limits: before }, redis: url, etcd: etcd.url });
  const weir = await stage.client(node.address);
  const admin = stage.keep(adminClient(node.address));
  const names = Object.keys(before);
  await Promise.all(names.map((rule) => weir.acquire(rule, 'a', { cost: 8 })));
  await command(witness, 'set', 'old expiry', '', 'px', await longestTtl(primaries, ':a'));
  await admin.call('applyRules', { text: JSON.stringify({ limits: over('10y') }) });
  await until('they would have expired', async () => (await command(witness, 'exists', 'old expiry')) === 0);
  for (const rule of names) expect((await stored(weir, rule)).remaining, rule).toBe(2);
});

test.concurrent.for(['the node restarts with it', 'Redis is flushed later', 'Redis hangs meanwhile'])(
  'a longer period keeps the usage of an idle key when %s',
  async (when) => {
    const redis = await startRedis();
    const over = (per) => ({ limits: { idle: { limit: 10, per }, other: { limit: 1000, per: '30d' } } });
    const open = async (per) => {
      const node = await stage.node({ rules: over(per), redis: redis.url, storeTimeoutMs: 500 });
      return [node, await stage.client(node.address)];
    };
    let [node, weir] = await open('4s');
    await stored(weir, 'idle');
    await weir.acquire('idle', 'a', { cost: 8 });
    expect(await longestTtl([redis], ':idle:a')).toBeLessThan(7000);
    if (when.includes('hangs')) {
      redis.signal('SIGSTOP');
      await inTurn(weir, 'other', 1);
    }
    if (when.includes('restarts')) {
      await weir.close().then(() => node.close());
      [node, weir] = await open('1h');
    } else {
      await stage.keep(adminClient(node.address)).call('applyRules', { text: JSON.stringify(over('1h')) });
    }
    // Past the old expiry, in Redis and in the node's memory. A hung Redis cannot be asked, and a peek would renew it.
    await elapse(7000);
    redis.signal('SIGCONT');
    if (when.includes('flushed')) await command(redis, 'flushall');
    expect((await stored(weir, 'idle')).remaining).toBe(2);
  },
);

test("one key's override extends its counter, and nobody goes through the other keys", async () => {
  const redis = await startRedis();
  const api = { limit: 1000, per: '1d', burst: 10, mode: 'exact', plans: { slow: { limit: 1 } } };
  const node = await stage.node({ rules: { limits: { api } }, redis: redis.url, etcd: (await startEtcd()).url });
  const weir = await stage.client(node.address);
  await Promise.all(Array.from({ length: 300 }, (_, i) => weir.acquire('api', `k${i}`, { cost: 8 })));
  const limitFor = vi.spyOn(Rule.prototype, 'limitFor');
  await stage.keep(adminClient(node.address)).call('setOverride', { rule: 'api', key: 'k7', text: 'plan: slow' });
  await until('it is extended', async () => (await longestTtl([redis], ':api:k7')) > 7 * 86_400_000);
  await until('the client has it', async () => (await weir.peek('api', 'k7')).limit === 1);
  expect(new Set(limitFor.mock.calls.map(([key]) => key))).toEqual(new Set(['k7']));
  limitFor.mockRestore();
});

test('a plan that comes to refill more slowly keeps the usage of its idle keys', async () => {
  const redis = await startRedis();
  const over = (limit) => ({ limits: { api: { limit: 1, per: '1d', burst: 10, plans: { pro: { limit } } } } });
  const node = await stage.node({ rules: over(1000), redis: redis.url, etcd: (await startEtcd()).url });
  await (await stage.client(node.address)).acquire('api', 'k', { plan: 'pro', cost: 8 });
  await stage.keep(adminClient(node.address)).call('applyRules', { text: JSON.stringify(over(2)) });
  await until('it is extended', async () => (await longestTtl([redis], ':api:k')) > 3 * 86_400_000);
});
