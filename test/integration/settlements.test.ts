import { afterEach, describe, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { command } from '../rig/redis-topologies.js';
import { startRedis, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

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
  test('each decision settles once, however many copies and clients there are', async () => {
    const { weir, other, left } = await setUp(store);
    for (const rule of RULES) {
      const decisions = await Promise.all([100, 100, 0, 0].map((cost) => weir.acquire(rule, 'a', { cost })));
      const copies = decisions.flatMap((each) => Array.from({ length: 10 }, () => JSON.parse(JSON.stringify(each))));
      const settled = await Promise.all(copies.map((copy, i) => (i % 2 ? weir : other).settle(copy, 40)));
      expect(settled.filter(Boolean), rule).toHaveLength(4);
      expect(await left(rule), rule).toBe(840);
    }
  });

  test('a settlement at the estimated cost uses the decision up', async () => {
    const { weir, other, left } = await setUp(store);
    const decision = await weir.acquire('window', 'a', { cost: 40 });
    expect([await weir.settle({ ...decision }, 40), await other.settle({ ...decision }, 0)]).toEqual([true, false]);
    expect(await left('window')).toBe(960);
  });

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

test.each(RULES)('a refund on a %s is kept, whichever side of an outage it and its charge fall on', async (rule) => {
  const { redis, weir, left } = await setUp('Redis');
  const estimate = () => weir.acquire(rule, 'a', { cost: 100 });
  const before = await estimate();
  await command(redis, 'config', 'set', 'maxmemory', 1);
  const [first, second] = [await estimate(), await estimate()];
  expect([await weir.settle(before, 1), await weir.settle(first, 20)]).toEqual([true, true]);
  await command(redis, 'config', 'set', 'maxmemory', 0);
  expect(await left(rule)).toBe(879);
  expect(await weir.settle(second, 50)).toBe(true);
  expect(await left(rule)).toBe(929);
});

test('a settlement that no node heard says so, and can be made later', async () => {
  const { redis, node, weir, left } = await setUp('Redis');
  const before = await weir.acquire('window', 'a', { cost: 100 });
  await node.close();
  const alone = await weir.acquire('window', 'a', { cost: 100 });
  expect(await weir.settle(before, 1)).toBe(false);
  await stage.node({ rules: { limits }, redis: redis.url, listen: node.address });
  expect(await left('window')).toBe(800);
  expect([await weir.settle(before, 1), await weir.settle(alone, 20)]).toEqual([true, true]);
  expect(await left('window')).toBe(979);
});

test('copies of a decision that are settled while no node answers are charged once', async () => {
  const { redis, node, weir, other } = await setUp('Redis');
  const [first, second] = [
    await weir.acquire('window', 'a', { cost: 10 }),
    await weir.acquire('window', 'a', { cost: 10 }),
  ];
  await weir.settle({ ...first }, 30);
  await node.close();
  for (const client of [weir, other]) {
    await until('it is cut off', async () => (await client.peek('window', 'a')).degraded);
    for (const decision of [first, second]) await client.settle({ ...decision }, 30);
    expect(await client.settle({ ...second }, 30)).toBe(false);
  }
  const { address } = await stage.node({ rules: { limits }, redis: redis.url, listen: node.address });
  for (const client of [weir, other]) {
    await until('it is back', async () => !(await client.peek('window', 'a')).degraded);
    await client.settle(await client.acquire('fixed', 'a'), 2);
    await client.close();
  }
  expect((await (await stage.client(address)).peek('window', 'a')).remaining).toBe(940);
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
