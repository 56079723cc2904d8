import { join } from 'node:path';
import { status } from '@grpc/grpc-js';
import { parse } from 'csv-parse/sync';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { scratchFolder } from '../rig/processes.js';
import { TcpProxy } from '../rig/proxy.js';
import { command, startRedisCluster } from '../rig/redis-topologies.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { setStoreClock } from '../rig/store-clock.js';
import { accessFile, CALLERS, secretOf } from '../rig/teams.js';
import { stored } from '../rig/usage.js';
import { listUsage } from '../rig/usage-list.js';

const stage = new Stage();
afterAll(() => stage.close());

const quota = { limit: 1000, resets: 'yearly', plans: { pro: { limit: 9000 } } };
const limits = {
  ...Object.fromEntries(['many', 'man', 'billed', 'odd', 'empty', 'churn'].map((name) => [name, quota])),
  monthly: { ...quota, resets: 'monthly' },
  window: { limit: 1000, per: '300d' },
  log: { limit: 1000, per: '300d', algorithm: 'sliding-log' },
  bucket: { limit: 1, per: '300d', burst: 1000, mode: 'exact' },
};
const year = new Date().getUTCFullYear();
const [lastYear, thisYear, nextYear] = [-1, 0, 1].map((by) => Date.UTC(year + by, 0));
const keysOf = (count) => Array.from({ length: count }, (_, i) => `k${i}`).sort();
const toSecond = (ms) => 1000 * Math.round(ms / 1000);
const amounts = (usage) => Object.fromEntries(usage.map(({ key, used }) => [key, used]));

async function open(options) {
  const node = await stage.node({ rules: { limits }, ...options });
  return { node, weir: await stage.client(node.address), admin: stage.keep(adminClient(node.address)) };
}

async function charge(weir, rule, keys) {
  await Promise.all(keys.map((key) => weir.acquire(rule, key)));
}

/** Leaves the key with 3 used in this period, and `used` in the one before. */
async function billLastYear(weir, key, used) {
  const decision = await weir.acquire('billed', key, { cost: 3, plan: 'pro' });
  await weir.settle({ ...JSON.parse(JSON.stringify(decision)), chargedAt: thisYear - 1000 }, 3 + used);
}

const [redis, cluster] = await Promise.all([startRedis(), startRedisCluster()]);
const STORES = { memory: undefined, Redis: redis.url, 'a Redis Cluster': cluster.url };

describe.each(Object.keys(STORES))('on %s', async (store) => {
  const { node, weir, admin } = await open({ redis: STORES[store] });
  const admins = STORES[store] ? [admin, (await open({ redis: STORES[store] })).admin] : [admin];
  const keys = keysOf(2500);
  await Promise.all([charge(weir, 'many', keys), charge(weir, 'man', keysOf(30))]);

  test.each([
    ['many', 0, keys],
    ['many', 50, keys],
    ['man', 1, keysOf(30)],
    ['empty', 0, []],
  ])('%s in pages of %d has each key once', async (rule, pageSize, expected) => {
    expect((await listUsage(admins, { rule, pageSize })).map(({ key }) => key)).toEqual(expected);
  });

  test('a key has its own limit and period, now and before', async () => {
    await billLastYear(weir, 'a', 40);
    const { chargedAt, resetMs } = await weir.acquire('billed', 'b', { anchor: '2020-07-19' });
    await weir.settle(await weir.acquire('billed', 'refunded', { cost: 5 }), 0);
    const periodEnd = toSecond(chargedAt + resetMs);
    expect(await listUsage(admins, { rule: 'billed' })).toEqual([
      { key: 'a', used: 3, limit: 9000, periodStart: thisYear, periodEnd: nextYear },
      {
        key: 'b',
        used: 1,
        limit: 1000,
        periodStart: Date.UTC(new Date(periodEnd).getUTCFullYear() - 1, 6, 19),
        periodEnd,
      },
    ]);
    expect(await listUsage(admins, { rule: 'billed', previous: true })).toEqual([
      { key: 'a', used: 40, limit: 9000, periodStart: lastYear, periodEnd: thisYear },
    ]);
  });

  test.each(['window', 'log', 'bucket'])('a %s has present usage only', async (rule) => {
    await weir.acquire(rule, 'a:b', { cost: 7 });
    expect(await listUsage(admins, { rule })).toMatchObject([{ key: 'a:b', used: 7, periodEnd: 0 }]);
    await expect(listUsage(admins, { rule, previous: true })).rejects.toThrow('has no previous period');
  });

  test('a key that is reset and used again is not listed twice', async () => {
    await charge(weir, 'churn', keysOf(40));
    const first = await admin.call('listUsage', { rule: 'churn' });
    const usage = await listUsage(admins, { rule: 'churn', pageSize: 20 }, async (page) => {
      const { key } = first.usage[0] ?? { key: 'k0' };
      await admin.call('resetKey', { rule: 'churn', key });
      await charge(weir, 'odd', [`filler${page}`]);
      await charge(weir, 'churn', [key]);
      await admin.call('resetKey', { rule: 'odd', key: `filler${page}` });
    });
    expect(new Set(usage.map(({ key }) => key)).size).toBe(usage.length);
    expect(usage.length).toBeGreaterThanOrEqual(39);
  });

  test('over HTTP', async () => {
    const response = await fetch(`http://${node.httpAddress}/v1/admin/listUsage`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ rule: 'many', pageSize: 500 }),
    });
    const { usage, nextPageToken } = await response.json();
    expect(nextPageToken).not.toBe('');
    expect(usage[0]).toMatchObject({ used: 1, limit: 1000, periodStart: thisYear });
  });

  test('the command prints every page', async () => {
    const { code, output } = await runWeir(['usage', 'many', '--json', '--address', node.address]);
    expect(code).toBe(0);
    expect(Object.keys(amounts(JSON.parse(output))).sort()).toEqual(keys);
  });

  test('bad requests name their cause', async () => {
    const { nextPageToken } = await admin.call('listUsage', { rule: 'many' });
    const list = (request) => admin.call('listUsage', { rule: 'many', ...request });
    await expect(list({ rule: 'none' })).rejects.toThrow('unknown rule');
    await expect(list({ pageSize: -1 })).rejects.toThrow('page_size');
    await expect(list({ pageToken: 'x' })).rejects.toThrow('page_token must be');
    await expect(list({ pageToken: nextPageToken, previous: true })).rejects.toThrow('another rule or period');
  });
});

test('keys stay text in a spreadsheet and on a terminal', async () => {
  const { node, weir } = await open({});
  const marked = ['=1+1', '+1', '-1', '@a', '\t=1', '007', '1e5', '2026-03-31', 'MAR-1', 'true', "'a", '＝1', '.5'];
  const plain = ['acme', 'marble', 'Ünï', 'a,"b"', 'a\nb', 'a;=1', 'a\u001b[2J'];
  await charge(weir, 'odd', [...marked, ...plain]);
  const run = async (...flags) => (await runWeir(['usage', ...flags, '--address', node.address])).output;
  const csv = await run('odd', '--csv');
  const [heading, ...rows] = parse(csv);
  expect(heading).toEqual(['key', 'used', 'limit', 'start', 'end']);
  expect(rows.map(([key]) => key).sort()).toEqual([...marked.map((key) => `'${key}`), ...plain].sort());
  expect(csv).toContain(`\nacme,1,1000,${year}-01-01T00:00:00Z,${year + 1}-01-01T00:00:00Z\n`);
  expect(csv).toContain('\n"a;=1",');
  const [table, json] = [await run('odd'), await run('odd', '--json')];
  expect(table).toMatch(/^KEY +USED +LIMIT +START +END\n/);
  expect((table + json).replaceAll('\n', '')).not.toMatch(/\p{C}/u);
  expect(Object.keys(amounts(JSON.parse(json))).sort()).toEqual([...marked, ...plain].sort());
  expect([await run('empty', '--csv'), await run('empty', '--json')]).toEqual([`${heading}\n`, '[]\n']);
});

test("a lone node's quota, with its previous period, outlasts a restart", async () => {
  const state = join(scratchFolder(), 'state');
  const before = await open({ state });
  await billLastYear(before.weir, 'a', 40);
  await charge(before.weir, 'many', keysOf(5));
  const { nextPageToken: pageToken } = await before.admin.call('listUsage', { rule: 'many', pageSize: 1 });
  await before.node.close();
  const { admin } = await open({ state });
  expect(await listUsage([admin], { rule: 'billed' })).toMatchObject([{ used: 3, limit: 9000 }]);
  expect(await listUsage([admin], { rule: 'billed', previous: true })).toMatchObject([{ used: 40 }]);
  await expect(admin.call('listUsage', { rule: 'many', pageToken })).rejects.toThrow('the node has been replaced');
});

test('no key is listed twice when Redis shrinks its table between pages', async () => {
  const own = await startRedis();
  const { weir, admin } = await open({ redis: own.url });
  await charge(weir, 'many', keysOf(500));
  const each = (call) => command(own, 'eval', `for i = 1, 20000 do redis.call(${call}) end`, 0);
  const usage = await listUsage([admin], { rule: 'many', pageSize: 25 }, async (page) => {
    if (page % 2 === 0) return each("'SET', i, 1");
    const overhead = async () => JSON.stringify(await command(own, 'memory', 'stats')).match(/main",(\d+)/)![1];
    await each("'DEL', i");
    await until('the table has shrunk', async () => Number(await overhead()) < 100_000);
  });
  expect(usage.map(({ key }) => key)).toEqual(keysOf(500));
});

test('a list does not go on in another Redis process, or while a slot moves', async () => {
  const own = await startRedis();
  const { weir, admin } = await open({ redis: own.url });
  await charge(weir, 'many', keysOf(50));
  const restart = async () => {
    await command(own, 'save');
    await own.stop();
    await own.start();
    await stored(weir, 'many');
    await until('it lists', () => listUsage([admin], { rule: 'empty' }).then(Boolean, () => false));
  };
  await expect(listUsage([admin], { rule: 'many', pageSize: 10 }, restart)).rejects.toThrow('Redis has been replaced');

  const sharded = await open({ redis: cluster.url });
  const slot = Number(await command(cluster.primaries[0], 'cluster', 'keyslot', '{8n}'));
  const list = () => listUsage([sharded.admin], { rule: 'many' });
  await cluster.moveSlot(slot, () => expect(list()).rejects.toMatchObject({ code: status.FAILED_PRECONDITION }));
  await until('it lists', () => list().then(Boolean, () => false));
  expect((await list()).map(({ key }) => key)).toEqual(keysOf(2500));
});

test('while any node owes Redis a write-back, there is no list', async () => {
  const [own, etcd] = await Promise.all([startRedis(), startEtcd()]);
  const proxy = stage.keep(await TcpProxy.open(own.port));
  const cut = await open({ redis: `redis://${proxy.address}`, etcd: etcd.url, storeTimeoutMs: 500 });
  const whole = await open({ redis: own.url, etcd: etcd.url });
  await until('they have met', () => [cut, whole].every(({ node }) => node.status().members.length === 2));
  proxy.cut();
  expect(await cut.weir.acquire('many', 'a', { cost: 5 })).toMatchObject({ allowed: true, degraded: true });
  await expect(listUsage([whole.admin], { rule: 'many' })).rejects.toThrow('a node has not confirmed');
  expect(await runWeir(['usage', 'many', '--csv', '--address', cut.node.address])).toEqual({
    code: 2,
    output: expect.stringMatching(/^Redis is down/),
  });
  proxy.mend();
  const usage = await vi.waitFor(() => listUsage([whole.admin], { rule: 'many' }), 30_000);
  expect(usage).toMatchObject([{ key: 'a', used: 5 }]);
});

test('when Redis loses its data, the present period is restored and the list says so', async () => {
  const own = await startRedis();
  const { node, weir } = await open({ redis: own.url });
  const { chargedAt, resetMs } = await weir.acquire('many', 'a', { cost: 5000, plan: 'pro', anchor: '2020-07-19' });
  await command(own, 'flushall');
  await until('it is restored', async () => (await command(own, 'exists', 'weir:many:a')) === 1);
  await stored(weir, 'many');
  const { code, output } = await runWeir(['usage', 'many', '--csv', '--address', node.address]);
  expect(code).toBe(4);
  expect(output).toMatch(new RegExp(`\na,5000,9000,.*,${new Date(chargedAt + resetMs + 1).getUTCFullYear()}-07-19T`));
  expect(output).toContain('The figures may be short. Redis has lost data');
});

test("a node whose clock is months off goes by the store's, and a list keeps to its period", async () => {
  const own = await startRedis();
  const [may, june, july] = [4, 5, 6].map((month) => Date.UTC(year + 1, month));
  await setStoreClock(own, may + 1000);
  const { weir, admin } = await open({ redis: own.url });
  const { chargedAt, resetMs, degraded } = await weir.acquire('monthly', 'k0');
  expect([degraded, toSecond(chargedAt + resetMs)]).toEqual([false, june]);
  const keys = keysOf(100);
  await charge(weir, 'monthly', keys.slice(1));
  await setStoreClock(own, june - 3_600_000);
  const turn = (time) => async (page) => {
    if (page > 0) return;
    await setStoreClock(own, time);
    await charge(weir, 'monthly', [...keys.slice(50), ...keys.slice(50), 'new']);
  };
  const ofMay = keys.map((key) => ({ key, used: 1, limit: 1000, periodStart: may, periodEnd: june }));
  expect(await listUsage([admin], { rule: 'monthly', pageSize: 10 }, turn(june + 1000))).toEqual(ofMay);
  expect(await listUsage([admin], { rule: 'monthly', previous: true })).toEqual(ofMay);
  await setStoreClock(own, july - 3_600_000);
  const late = listUsage([admin], { rule: 'monthly', pageSize: 10, previous: true }, turn(july + 1000));
  await expect(late).rejects.toThrow('a period has ended');
});

test.each(Object.keys(CALLERS))('over %s, a limited token lists only the rules that it may read', async (way) => {
  const access = accessFile({ reader: { read: ['man'] }, user: { use: ['*'] } });
  const node = await stage.node({ rules: { limits }, access, adminToken: secretOf('admin') });
  await charge(await stage.client(node.address, { token: secretOf('user') }), 'many', keysOf(5));
  const list = (token, request) => CALLERS[way](node, token, 'listUsage', request);
  const { nextPageToken: pageToken } = await list('admin', { rule: 'many', pageSize: 1 });
  expect(await list('reader', { rule: 'man' })).toMatchObject({ usage: [] });
  await expect(list('reader', { rule: 'many' })).rejects.toThrow('permission-denied');
  await expect(list('user', { rule: 'many' })).rejects.toThrow('permission-denied');
  await expect(list('reader', { rule: 'man', pageToken })).rejects.toThrow('another rule');
});
