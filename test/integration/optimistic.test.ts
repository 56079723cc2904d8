import { dirname } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { runWeir } from '../rig/cli.js';
import { envoyCaller } from '../rig/envoy.js';
import { TcpProxy } from '../rig/proxy.js';
import { rulesFile, startRedis, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());
const redis = await startRedis();
const rules = {
  limits: {
    search: { limit: 100, per: '1d', mode: 'optimistic' },
    strict: { limit: 100, per: '1d', mode: 'optimistic', onFailure: 'deny' },
    lenient: { limit: 100, per: '1d', mode: 'optimistic', onFailure: 'allow' },
    log: { limit: 100, per: '1d', mode: 'optimistic', algorithm: 'sliding-log' },
  },
  policies: { site: { trustedProxies: 'none', limits: [{ rule: 'search', by: 'ip' }] } },
};
const config = `domain: shop
descriptors: [{ key: user, rate_limit: { unit: day, requests_per_unit: 100, weir: { mode: optimistic } } }]`;
const node = await stage.node({ rules, redis: redis.url, envoyConfig: dirname(rulesFile(config)) });
const auditor = await stage.client(node.address);
const used = async (key, rule = 'search') => 100 - (await auditor.peek(rule, key, { cost: 0 })).remaining;

test('twenty clients stay within one call each of the limit, and every call is charged', async () => {
  const clients = await Promise.all(Array.from({ length: 20 }, () => stage.client(node.address)));
  let [abusive, honest] = [0, 0];
  for (let round = 0; round < 30; round++) {
    abusive += await admitted(20, (i) => clients[i].acquire('search', 'abusive'));
    honest += await admitted(2, (i) => clients[(round + i) % 20].acquire('search', 'honest'));
  }
  await Promise.all(clients.map((client) => client.close()));
  expect(abusive).toBeGreaterThanOrEqual(100);
  expect(abusive).toBeLessThanOrEqual(120);
  expect([honest, await used('honest')]).toEqual([60, 60]);
});

test('an excess is charged past the limit', async () => {
  const spent = await auditor.acquire('search', 'debt', { cost: 100 });
  const newcomer = await stage.client(node.address);
  expect(newcomer.tryLocal('search', 'debt')).toMatchObject({ allowed: true });
  expect(await newcomer.acquire('search', 'debt')).toMatchObject({ allowed: false, remaining: 0 });
  await auditor.settle(spent, 50);
  expect(await used('debt')).toBe(51);
});

test('the counts of many keys reach Redis by themselves', async () => {
  const weir = await stage.client(node.address);
  for (let i = 0; i < 20_000; i++) expect(weir.tryLocal('search', `many-${i}`)?.allowed).toBe(true);
  for (const i of [0, 10_000, 19_999]) await until('it is charged', async () => (await used(`many-${i}`)) === 1);
});

test('a count that no node takes is charged once one is back, and onFailure decides meanwhile', async () => {
  const proxy = stage.keep(await TcpProxy.open(Number(node.address.split(':')[1])));
  const weir = await stage.client(proxy.address, { deadlineMs: 300 });
  proxy.cut();
  expect(weir.tryLocal('strict', 'cut')?.allowed).toBe(true);
  expect(await weir.acquire('strict', 'cut')).toMatchObject({ allowed: false, reason: 'unavailable' });
  await until('new keys are refused too', () => weir.tryLocal('strict', `${Math.random()}`)?.allowed === false);
  proxy.mend();
  await until('it is charged', async () => (await used('cut', 'strict')) === 1);
});

test('middleware answers a new address at once, and its headers count down', async () => {
  const weir = await stage.client(node.address);
  const request = { method: 'GET', path: '/', address: '203.0.113.9', header: () => undefined };
  expect(weir.gate(request)).toMatchObject({ headers: { ratelimit: '"search";r=99;t=86400' } });
  expect((await weir.gate(request)).headers.ratelimit).toContain('r=98');
  expect(await admitted(200, async () => weir.gate(request))).toBe(98);
});

const plain = stage.plain(node.address);
const envoy = stage.keep(envoyCaller(node.address, node.httpAddress!));
const ways = {
  gRPC: (key) => plain.acquire({ checks: [{ rule: 'search', key }] }),
  HTTP: async (key) => {
    const request = { method: 'POST', headers: { 'content-type': 'application/json' } };
    const body = JSON.stringify({ checks: [{ rule: 'search', key }] });
    return (await fetch(`http://${node.httpAddress}/v1/acquire`, { ...request, body })).json();
  },
  Envoy: async (value) => {
    const { overallCode } = await envoy.grpc({ domain: 'shop', descriptors: [{ entries: [{ key: 'user', value }] }] });
    return { allowed: overallCode === 'OK' };
  },
};

test.each(Object.keys(ways))('a node decides a new key for a caller by %s while Redis hangs', async (way) => {
  redis.signal('SIGSTOP');
  const first = await ways[way](way).finally(() => redis.signal('SIGCONT'));
  expect(first.allowed).toBe(true);
  expect(first.degraded).toBeFalsy();
  expect(await admitted(150, () => ways[way](way))).toBe(99);
});

test('a reset also clears what a node has heard of the key', async () => {
  expect(await admitted(150, () => ways.gRPC('reset'))).toBe(100);
  expect(await runWeir(['keys', 'reset', 'search', 'reset', '--address', node.address])).toMatchObject({ code: 0 });
  redis.signal('SIGSTOP');
  const first = await ways.gRPC('reset').finally(() => redis.signal('SIGCONT'));
  expect(first).toMatchObject({ allowed: true, degraded: false, remaining: 99 });
});

test('a unary caller can settle at once, by quoting its answer', async () => {
  const { chargedAt } = await plain.acquire({ checks: [{ rule: 'search', key: 'settled', cost: 8 }] });
  const { unsettled } = await plain.report({
    settlements: [{ rule: 'search', key: 'settled', charged: 8, chargedAt, cost: 3 }],
  });
  expect([unsettled, await used('settled')]).toEqual([[''], 3]);
});

test('a refund of a charge that the store made does not come off a later one', async () => {
  const proxy = stage.keep(await TcpProxy.open(Number(node.address.split(':')[1])));
  const weir = await stage.client(proxy.address);
  proxy.delayMs = 20;
  const early = await weir.acquire('log', 'k', { cost: 40 });
  const late = await weir.acquire('log', 'k', { cost: 40 });
  expect(await weir.settle(early, 0)).toBe(true);
  const { chargedAt: now, checks } = await auditor.acquireAll([
    { rule: 'log', key: 'clock', cost: 50 },
    { rule: 'log', key: 'k', cost: 0 },
  ]);
  expect(checks[1].remaining).toBe(60);
  expect(now + checks[1].resetMs).toBeGreaterThanOrEqual(late.chargedAt + 86_400_000 - 1);
});

test.each(['strict', 'lenient', 'search'])('%s: while Redis is down, an allowance is not renewed', async (rule) => {
  const own = await startRedis();
  const weir = await stage.client((await stage.node({ rules, redis: own.url })).address);
  own.signal('SIGKILL');
  await until('Redis is missed', async () => (await weir.peek(rule, 'other')).degraded);
  let unmarked = 0;
  for (let i = 0; i < 150; i++) {
    const { allowed, degraded } = await weir.acquire(rule, 'k');
    if (allowed && !degraded) unmarked++;
  }
  expect(unmarked).toBeLessThanOrEqual(2);
});

test('negative hits from Envoy come off a charge that has yet to be sent', async () => {
  const hit = async (more) => {
    const descriptors = [{ entries: [{ key: 'user', value: 'negative' }], ...more }];
    return (await envoy.grpc({ domain: 'shop', descriptors })).statuses[0].limitRemaining;
  };
  await hit({});
  await hit({ isNegativeHits: true });
  expect(await admitted(150, () => ways.Envoy('negative'))).toBe(100);
});
