import { afterAll, beforeAll, expect, test } from 'vitest';
import { metric, startCluster, until } from '../rig/servers.js';
import { admitted, leased, PATIENCE_MS, Stage } from '../rig/stage.js';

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
