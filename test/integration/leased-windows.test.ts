import { afterAll, beforeAll, expect, test } from 'vitest';
import { compileLimit } from '../../core/limits/limit.js';
import { CHARGE, DRAW, PEEK, step } from '../../core/limits/step.js';
import { redate } from '../../server/leases/postdated.js';
import { adminClient } from '../rig/admin.js';
import { metric, startCluster, until } from '../rig/servers.js';
import { admitted, leased, PATIENCE_MS, Stage } from '../rig/stage.js';
import { ManualStoreClock, redisStore } from '../rig/stores.js';

const LIMIT = 1e9;
const stage = new Stage();
let cluster: Awaited<ReturnType<typeof startCluster>>;

beforeAll(async () => {
  const limits = { plain: { limit: LIMIT, per: '1h' }, shut: { limit: 1, per: '1h' } };
  cluster = await startCluster({ limits }, 2, '--store-timeout', `${PATIENCE_MS}ms`);
});
afterAll(() => stage.close());

test('the SDK leases a busy key of a plain rule, and Redis is charged ahead for it', async () => {
  const weir = await stage.client(cluster.addresses);
  const { chargedAt, degraded } = await leased(weir, 'plain', 'sdk');
  expect(degraded).toBe(false);
  expect(chargedAt).toBeGreaterThan(0);
  const other = await stage.client(cluster.addresses);
  await weir.close();
  await until('the stock is back', async () => (await other.peek('plain', 'sdk', { cost: 0 })).remaining === LIMIT - 1);
});

test('requests that another check refuses cost a leased window nothing', async () => {
  const weir = await stage.client(cluster.addresses);
  await leased(weir, 'plain', 'pair');
  let charged = 1;
  for (let round = 0; round < 100; round++) {
    // Each second key is asked twice, so half of the requests are refused, by the store.
    const pair = (i) => [
      { rule: 'plain', key: 'pair' },
      { rule: 'shut', key: `${round}/${i >> 1}` },
    ];
    charged += await admitted(50, (i) => weir.acquireAll(pair(i)));
  }
  expect(charged).toBe(2501);
  await until('the stock is back', async () => (await weir.peek('plain', 'pair')).remaining === LIMIT - charged);
});

test('a node leases such a key for its unary callers, and charges each call once', async () => {
  const [node] = cluster.nodes;
  const plain = stage.plain(node.address);
  const checks = [{ rule: 'plain', key: 'unary' }];
  const leasedCalls = () => metric(node.http, 'weir_leased_decisions_total{rule="plain"}');
  const before = (await leasedCalls()) || 0;
  let calls = 0;
  await until('calls are paid from a lease', async () => {
    calls += await admitted(20, () => plain.acquire({ checks }));
    return (await leasedCalls()) > before + 20;
  });
  await until('the stock is back', async () => {
    const { remaining } = await plain.acquire({ checks: [{ ...checks[0], cost: 0 }], peek: true });
    return remaining === LIMIT - calls;
  });
});

test('in Redis, what is dated ahead moves to the present when the period is cut, and nothing else does', async () => {
  const clock = new ManualStoreClock();
  const store = stage.keep(await redisStore(cluster.redis.url, clock));
  const [old, limit] = ['1m', '200ms'].map((per) => compileLimit('api', { limit: 60_000, per }));
  const usedAt = async (elapsed) => {
    clock.elapsed = elapsed;
    return 60_000 - (await store.apply([step(limit, 'a', PEEK, 0)]))[0].remaining;
  };
  await store.apply([step(old, 'a', CHARGE, 7), step(old, 'a', DRAW, 500, 0)]);
  expect(await usedAt(100)).toBe(507);
  await redate(store, [{ limit, key: 'a' }]);
  expect([await usedAt(199), await usedAt(299), await usedAt(300)]).toEqual([507, 500, 0]);
});

test('a leased decision from before a reset refunds nothing that was used after it, whoever settles it', async () => {
  const [holder, other] = await Promise.all(cluster.nodes.map((node) => stage.client(node.address)));
  const before = await leased(holder, 'plain', 'reset');
  await holder.close();
  await stage.keep(adminClient(cluster.nodes[0].address)).call('resetKey', { rule: 'plain', key: 'reset' });
  const after = await other.acquire('plain', 'reset', { cost: 10 });
  const used = async () => LIMIT - (await other.peek('plain', 'reset', { cost: 0 })).remaining;
  expect([await other.settle(before, 0), await used()]).toEqual([true, 10]);
  expect([await other.settle(after, 4), await used()]).toEqual([true, 4]);
});
