import { afterEach, describe, expect, test } from 'vitest';
import { adminClient } from './rig/admin.js';
import { command } from './rig/redis-topologies.js';
import { startRedis, until } from './rig/servers.js';
import { admitted, Stage } from './rig/stage.js';

const limits = {
  window: { limit: 1000, per: '30d' },
  fixed: { limit: 1000, per: '10y', algorithm: 'fixed-window' },
  bucket: { limit: 1000, per: '10y', burst: 1000 },
  none: { limit: 0, per: '1h' },
};
const RULES = ['window', 'fixed', 'bucket'];
const stage = new Stage();
afterEach(() => stage.close());

async function setUp(store) {
  const redis = store === 'Redis' ? await startRedis() : undefined;
  const node = await stage.node({ rules: { limits }, redis: redis?.url });
  const [weir, other] = await Promise.all([1, 2].map(() => stage.client(node.address)));
  const left = async (rule, key = 'a') => {
    await until('the store answers', async () => !(await weir.peek(rule, key)).degraded);
    return (await weir.peek(rule, key)).remaining;
  };
  return { redis, node, weir, other, left };
}

describe.each(['memory', 'Redis'])('in %s', (store) => {
  test('a refund after a reset leaves the new usage alone', async () => {
    const { node, weir, left } = await setUp(store);
    for (const rule of RULES) {
      const estimate = await weir.acquire(rule, 'a', { cost: 500 });
      await stage.keep(adminClient(node.address)).call('resetKey', { rule, key: 'a' });
      await weir.acquire(rule, 'a', { cost: 300 });
      await weir.settle(estimate, 0);
      expect(await left(rule), rule).toBe(700);
    }
  });

  test('a malformed settlement spoils no other in its report', async () => {
    const { node, weir, left } = await setUp(store);
    const [first, second] = await Promise.all([1, 2].map(() => weir.acquire('window', 'a', { cost: 100 })));
    const good = { rule: 'window', key: 'a', charged: 100, chargedAt: first.chargedAt, cost: 10 };
    const settlements = [{ ...good, cost: -1 }, good, { ...good, rule: 'gone' }];
    const { unsettled } = await stage.plain(node.address).report({ settlements });
    expect(unsettled).toEqual([expect.stringContaining('cost must be'), '', 'unknown rule "gone"']);
    const copies = [{ ...second, chargedAt: 'then' }, { ...second, key: 7 }, second];
    expect(await Promise.allSettled(copies.map((each) => weir.settle(each, 10)))).toMatchObject([
      { reason: { code: 'invalid-argument' } },
      { reason: { code: 'invalid-argument' } },
      { value: true },
    ]);
    expect(await left('window')).toBe(980);
  });
});

test('a refund that Redis cannot take says so', async () => {
  const { redis, weir, left } = await setUp('Redis');
  const estimate = await weir.acquire('window', 'a', { cost: 100 });
  await command(redis, 'config', 'set', 'maxmemory', 1);
  expect(await weir.settle(estimate, 10)).toBe(false);
  await command(redis, 'config', 'set', 'maxmemory', 0);
  expect(await left('window')).toBe(900);
});

test('requests that another check refuses in an outage cost nothing, then or later', async () => {
  const { redis, weir, left } = await setUp('Redis');
  const checks = ['bucket', 'none'].map((rule) => ({ rule, key: 'a' }));
  for (let outage = 0; outage < 2; outage++) {
    await command(redis, 'config', 'set', 'maxmemory', 1);
    expect(await admitted(100, () => weir.acquireAll(checks))).toBe(0);
    expect(await weir.peek('bucket', 'a')).toMatchObject({ remaining: 1000, degraded: true });
    await command(redis, 'config', 'set', 'maxmemory', 0);
    expect(await left('bucket')).toBe(1000);
  }
});
