import { pino } from 'pino';
import { afterAll, describe, expect, test } from 'vitest';
import { TcpProxy } from '../rig/proxy.js';
import { startRedis, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());
const redis = await startRedis();

const planned = {
  limit: 100,
  plans: { free: {}, pro: { limit: 1000 } },
  callerLimit: true,
  overrides: { assigned: { plan: 'pro' }, blocked: { limit: 0 } },
};
const KINDS = {
  quota: { resets: 'yearly' },
  window: { per: '300d' },
  log: { per: '300d', algorithm: 'sliding-log' },
  bucket: { per: '10y', algorithm: 'token-bucket' },
  optimistic: { per: '300d', mode: 'optimistic' },
};
const limits = {
  ...Object.fromEntries(Object.entries(KINDS).map(([name, kind]) => [name, { ...planned, ...kind }])),
  plain: { limit: 100, per: '1d' },
  marked: { limit: 1000, resets: 'yearly', notifyAt: ['50%', '100%'] },
  seats: { concurrency: 1, plans: { pro: { concurrency: 3 } } },
};
const logged: { mark?: string; key?: string }[] = [];
const log = pino({}, { write: (line) => logged.push(JSON.parse(line)) });
const nodes = {
  memory: await stage.node({ rules: { limits }, log }),
  Redis: await stage.node({ rules: { limits }, redis: redis.url, log }),
};
let keys = 0;

async function waysTo(node) {
  const [weir, plain] = [await stage.client(node.address), stage.plain(node.address)];
  const HTTP = async (check) => {
    const request = { method: 'POST', headers: { 'content-type': 'application/json' } };
    const body = JSON.stringify({ checks: [check] });
    const response = await fetch(`http://${node.httpAddress}/v1/acquire`, { ...request, body });
    if (response.status >= 400 && response.status !== 429) throw new Error(await response.text());
    return response.json();
  };
  return {
    SDK: ({ rule, key, ...options }) => weir.acquire(rule, key, options),
    gRPC: (check) => plain.acquire({ checks: [check] }),
    HTTP,
    gate: async (check) => (await weir.gate({}, { checks: [check] })).decision,
  };
}

describe.each(Object.keys(nodes))('on %s', async (store) => {
  const node = nodes[store];
  const ways = await waysTo(node);
  const weir = await stage.client(node.address);

  describe.each(Object.keys(ways))('through %s', (way) => {
    const ask = ways[way];

    test.each(Object.keys(KINDS))('%s: a key has one counter on every plan', async (rule) => {
      const key = `${keys++}`;
      expect(await ask({ rule, key, plan: 'pro', cost: 900 })).toMatchObject({ allowed: true, limit: 1000, used: 900 });
      expect(await ask({ rule, key, plan: 'free' })).toMatchObject({ allowed: false, limit: 100, used: 900 });
      expect(await ask({ rule, key, plan: 'pro' })).toMatchObject({ allowed: true, used: 901, remaining: 99 });
      expect(await ask({ rule, key, limit: 901 })).toMatchObject({ allowed: false, limit: 901 });
      expect(await ask({ rule, key, limit: 5000 })).toMatchObject({ allowed: true, limit: 5000, used: 902 });
    });

    test('an override wins over what a call brings', async () => {
      expect(await ask({ rule: 'quota', key: 'assigned', plan: 'free' })).toMatchObject({ limit: 1000 });
      expect(await ask({ rule: 'quota', key: 'blocked', plan: 'pro', limit: 9 })).toMatchObject({ allowed: false });
    });

    test.each([
      ['quota', { plan: 'gold' }, 'unknown plan'],
      ['plain', { plan: 'pro' }, 'has no plans'],
      ['plain', { limit: 5 }, 'lacks callerLimit'],
      ['quota', { limit: -1 }, 'limit must be'],
      ['plain', { anchor: '2026-03-31' }, 'needs a rule with resets'],
      ['quota', { anchor: '2026-02-31' }, 'anchor must be a date'],
    ])('%s with %j is an error, and charges nothing', async (rule, terms, message) => {
      await expect(ask({ rule, key: 'bad', ...terms })).rejects.toThrow(message);
      expect((await weir.peek(rule, 'bad')).used).toBe(0);
    });

    test('an anchor moves the end of the period', async () => {
      const { chargedAt, resetMs } = await ask({ rule: 'quota', key: `${keys++}`, anchor: '2020-07-19' });
      expect(new Date(chargedAt + resetMs).toISOString()).toMatch(/-07-19T00:00:00/);
    });
  });

  test.each(Object.keys(KINDS))('%s: a copy of a decision is settled on its plan', async (rule) => {
    const key = `${keys++}`;
    const decision = await weir.acquire(rule, key, { plan: 'pro', cost: 900 });
    expect(await weir.settle(JSON.parse(JSON.stringify(decision)), 700)).toBe(true);
    expect((await weir.peek(rule, key, { plan: 'pro' })).used).toBe(700);
  });

  test('a request with one unknown plan charges none of its checks', async () => {
    const checks = ['pro', 'gold'].map((plan) => ({ rule: 'quota', key: plan, plan }));
    await expect(weir.acquireAll(checks)).rejects.toMatchObject({ code: 'unknown-rule' });
    expect((await weir.peek('quota', 'pro')).used).toBe(0);
  });

  test('a plan gives more permits', async () => {
    expect(await admitted(5, () => weir.permit('seats', 'team', { plan: 'pro' }))).toBe(3);
  });

  test('among many callers at once, one decision tells of each mark, and the node logs it', async () => {
    const key = `marks on ${store}`;
    const asks = [ways.SDK, ways.gRPC, (check) => weir.acquireAll([{ rule: 'quota', key, limit: 1e6 }, check])];
    const decisions = await Promise.all(Array.from({ length: 1200 }, (_, i) => asks[i % 3]({ rule: 'marked', key })));
    expect(decisions.flatMap(({ crossed = [] }) => crossed).sort()).toEqual(['100%', '50%']);
    expect(logged.filter((line) => line.key === key).map(({ mark }) => mark)).toEqual(['50%', '100%']);
  });

  test.each(['quota', 'window', 'bucket'])('%s: with no node, a client goes on on the plan', async (rule) => {
    const proxy = stage.keep(await TcpProxy.open(Number(node.address.split(':')[1])));
    const cut = await stage.client(proxy.address, { deadlineMs: 500 });
    const [key, terms] = [`${keys++}`, { plan: 'pro', anchor: rule === 'quota' ? '2020-07-19' : undefined }];
    await until('the store answers', async () => !(await cut.peek(rule, key)).degraded);
    await weir.acquire(rule, key, { ...terms, cost: 900 });
    await cut.peek(rule, key, terms);
    proxy.cut();
    expect(await cut.acquire(rule, key, { ...terms, cost: 5 })).toMatchObject({
      allowed: true,
      degraded: true,
      used: 905,
    });
    expect(await cut.acquire(rule, key, { ...terms, cost: 200 })).toMatchObject({ allowed: false });
    proxy.mend();
    await until('it is charged', async () => (await weir.peek(rule, key, terms)).used === 905);
  });
});

test.each(['quota', 'window', 'bucket'])('%s: with no Redis, a node goes on on the plan', async (rule) => {
  const proxy = stage.keep(await TcpProxy.open(redis.port));
  const node = await stage.node({ rules: { limits }, redis: `redis://${proxy.address}`, storeTimeoutMs: 500 });
  const [weir, auditor] = [await stage.client(node.address), await stage.client(nodes.Redis.address)];
  const [key, terms] = [`${keys++}`, { plan: 'pro', anchor: rule === 'quota' ? '2020-07-19' : undefined }];
  await weir.acquire(rule, key, { ...terms, cost: 900 });
  proxy.cut();
  const decision = await weir.acquire(rule, key, { ...terms, cost: 50 });
  expect(decision).toMatchObject({ allowed: true, degraded: true, used: 950 });
  await weir.settle(decision, 20);
  proxy.mend();
  await until('it is charged', async () => (await auditor.peek(rule, key, terms)).used === 920);
});
