// The figures that an operator is shown, by GetStats, the metrics and `weir top`.
import { hostname } from 'node:os';
import { afterAll, expect, test } from 'vitest';
import { reportSigner } from '../../client/connection/upstream.js';
import { Client } from '../../client/weir.js';
import { Rules } from '../../core/rules/rules.js';
import type { GetStatsResponse } from '../../proto/gen/weir/v1/stats.js';
import { ManualClock } from '../../runtime/manual-clock.js';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { envoyCaller } from '../rig/envoy.js';
import { config, folderWith } from '../rig/envoy-config.js';
import { request } from '../rig/gate.js';
import { metric, until } from '../rig/servers.js';
import { leased, Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

const WIDE = { limit: 1e6, per: '1h', mode: 'exact' };
const sum = (counts) => counts.reduce((a, b) => a + b, 0);
const sums = ({ allowed, refused }) => [sum(allowed), sum(refused)];

async function start(rules, options = {}) {
  const node = await stage.node({ rules, ...options });
  const admin = stage.keep(adminClient(node.address));
  /** The first statistics of which `ready` holds. */
  const statsWhen = async (ready, asked = {}) => {
    let stats: GetStatsResponse;
    await until('the statistics have it all', async () => {
      stats = await admin.call('getStats', asked);
      return ready(stats);
    });
    return stats;
  };
  const counted = (decisions) => statsWhen((stats) => sum(stats.rules.flatMap(sums)) >= decisions);
  const cli = async (...args) => (await runWeir([...args, '--address', node.address])).output;
  return { node, admin, statsWhen, counted, cli, weir: await stage.client(node.address) };
}

test.concurrent("a client's counts of a minute with no node land at the time when they happened", async () => {
  const rules = { limits: { api: WIDE } };
  const { node, counted } = await start(rules);
  const [plain, sign, clock] = [stage.plain(node.address), reportSigner('away'), new ManualClock()];
  const upstream = { down: true, report: (report) => plain.report(sign(report)) };
  const client = new Client(upstream, 'allow', () => {}, clock);
  client.setRules(new Rules(rules));
  for (let i = 0; i < 3000; i++) {
    await client.acquire('api', 'alice');
    await clock.advance(20);
  }
  upstream.down = false;
  await client.close();
  const { total, busiestKeys } = await counted(3000);
  expect([sum(total.allowed), sum(total.degraded)]).toEqual([3000, 3000]);
  expect(total.allowed.filter((count) => Math.abs(count - 50) <= 1).length).toBeGreaterThanOrEqual(56);
  expect(Math.max(...total.allowed)).toBeLessThanOrEqual(52);
  expect(busiestKeys[0].allowedPerSecond).toBeLessThan(56);
  expect(await metric(node.httpAddress, 'weir_late_decisions_total{rule="api"')).toBe(3000);
});

test.concurrent('the refusals of a banned or a denied sender are counted, and it is named', async () => {
  const limits = [{ rule: 'door', by: 'ip', ban: { after: 1, within: '1m', for: '1h' } }];
  const { node, weir, counted, statsWhen, cli } = await start({
    limits: { door: { limit: 0, per: '1h' } },
    policies: { site: { trustedProxies: 'none', deny: ['198.51.100.0/24', 'user:eve'], limits } },
  });
  let refusals = 0;
  await until('it is banned', async () => ++refusals && (await weir.gate(request('/'))).decision === undefined);
  for (let i = 0; i < 200; i++) await weir.gate(request('/'));
  for (let i = 0; i < 20; i++) await weir.gate(request('/', { address: '198.51.100.7' }));
  for (let i = 0; i < 10; i++) await weir.gate(request('/', { user: 'eve' }));
  const { total, rules, mostRefusedKeys } = await counted(refusals + 230);
  expect(sums(total)).toEqual([0, refusals + 230]);
  expect(rules.map((each) => [each.rule, sum(each.refused)])).toEqual([
    ['door', refusals + 200],
    ['site', 30],
  ]);
  expect(mostRefusedKeys.map(({ key }) => key)).toEqual(['192.0.2.1', '198.51.100.7', 'user:eve']);
  expect((await statsWhen(() => true, { rule: 'site' })).rules).toHaveLength(1);
  expect(await metric(node.httpAddress, 'weir_decisions_total{rule="site",outcome="refused"')).toBe(30);
  expect(await cli('top')).toMatch(/^site /m);
});

const THREE = {
  limits: { a: WIDE, b: WIDE, c: { limit: 10, per: '1h' }, slots: { concurrency: 100 } },
  policies: { site: { trustedProxies: 'none', limits: ['a', 'b', 'c'].map((rule) => ({ rule, by: 'ip' })) } },
  breakers: { db: { limit: 'c', concurrency: 'slots' } },
};
const CHECKS = ['a', 'b', 'c'].map((rule) => ({ rule, key: 'k' }));
const yearly = (key, limit, more = '') =>
  `{ key: ${key}, rate_limit: { unit: year, requests_per_unit: ${limit} }${more} }`;
const QUOTA = ', quota_mode: true';
const envoyConfig = folderWith(
  config(yearly('a', 99), yearly('b', 99), yearly('c', 10), yearly('q', 5, QUOTA), yearly('r', 10, QUOTA)),
);
const byEnvoy =
  (...keys) =>
  ({ node }) =>
    stage
      .keep(envoyCaller(node.address, node.httpAddress))
      .grpc({ domain: 'shop', descriptors: keys.map((key) => ({ entries: [{ key, value: 'k' }] })) });

test.concurrent.each([
  ['a policy', ({ weir }) => weir.gate(request('/')), 40],
  ['acquireAll', ({ weir }) => weir.acquireAll(CHECKS), 40],
  ['a wait', ({ weir }) => weir.acquireAll(CHECKS, { maxWaitMs: 1 }), 40],
  ['protect', ({ weir }) => weir.protect('db', () => 1, { fallback: () => 0 }), 30],
  ['Envoy', byEnvoy('a', 'b', 'c'), 40],
  ["Envoy's quotas", byEnvoy('q', 'r'), 40],
])('a request under several limits counts once in the total, through %s', async (_, send, decisions) => {
  const started = await start(THREE, { envoyConfig });
  for (let i = 0; i < 20; i++) await send(started);
  expect(sums((await started.counted(decisions)).total)).toEqual([10, 10]);
  for (const outcome of ['allowed', 'refused'])
    expect(await metric(started.node.httpAddress, `weir_decided_requests_total{outcome="${outcome}"`)).toBe(10);
});

test.concurrent('of 1,000 keys with one call each, none is shown with more, and a shadow rule names its keys', async () => {
  const { weir, counted } = await start({ limits: { api: WIDE, trial: { limit: 10, per: '1h', shadow: true } } });
  await Promise.all(Array.from({ length: 1000 }, (_, i) => weir.acquire('api', `k${i}`)));
  await Promise.all(Array.from({ length: 40 }, () => weir.acquire('trial', 'alice')));
  const { busiestKeys, mostShadowedKeys, rules } = await counted(1040);
  const [alice, next] = busiestKeys;
  expect(next.allowedPerSecond / alice.allowedPerSecond).toBeCloseTo(1 / 40);
  expect(mostShadowedKeys.map(({ key }) => key)).toEqual(['alice']);
  expect(mostShadowedKeys[0].shadowedPerSecond / alice.allowedPerSecond).toBeCloseTo(30 / 40);
  expect(rules.map(({ rule, shadowed }) => [rule, sum(shadowed)])).toEqual([
    ['trial', 30],
    ['api', 0],
  ]);
});

test.concurrent('one rule that refuses comes before 299 busier ones', async () => {
  const names = Array.from({ length: 299 }, (_, i) => `r${i}`);
  const limits = { ...Object.fromEntries(names.map((name) => [name, WIDE])), shut: { limit: 0, per: '1h' } };
  const { weir, statsWhen, cli } = await start({ limits });
  await Promise.all([...names, ...names, 'shut'].map((name) => weir.acquire(name)));
  const { rules } = await statsWhen(({ total }) => sum(sums(total)) === 599, { rules: 3 });
  expect(rules[0].rule).toBe('shut');
  expect(await cli('top')).toMatch(/^RULE .*\nshut /m);
});

const fail = (weir, key) => weir.protect('hosts', () => Promise.reject(new Error('down')), { key, fallback: () => {} });

test.concurrent('a forced-closed breaker shows its failure rate, and a reset forgets those failures', async () => {
  const { admin, weir, statsWhen, cli } = await start({
    breakers: { hosts: { consecutiveFailures: 3, window: '1h' } },
  });
  await admin.call('setBreaker', { breaker: { name: 'hosts', key: '' }, state: 'forced-closed' });
  await until('the client knows', () => weir.breakerState('hosts') === 'forced-closed');
  for (let i = 0; i < 30; i++) await fail(weir, '');
  const { breakers } = await statsWhen((stats) => stats.breakers[0].calls === 30);
  expect(breakers).toMatchObject([{ state: 'forced-closed', failureRate: 1 }]);
  expect(await cli('top')).toMatch(/hosts +forced-closed +30 +100\.0%/);
  expect(await cli('breakers', 'reset', 'hosts')).toContain('This covers every key of hosts.');
  await until('the client knows', () => weir.breakerState('hosts') === 'closed');
  await fail(weir, '');
  await statsWhen(({ breakers: [first] }) => first.calls === 1 && first.state === 'closed');
});

test.concurrent('a breaker with more open keys than are listed says first how many', async () => {
  const { weir, statsWhen, cli } = await start({ breakers: { hosts: { consecutiveFailures: 1, openFor: '1h' } } });
  await Promise.all(Array.from({ length: 250 }, (_, i) => fail(weir, `host-${i}`)));
  const { breakers } = await statsWhen((stats) => stats.breakers[0].openKeys === 250);
  expect(breakers[0].breaker).toEqual({ name: 'hosts', key: '' });
  expect(await cli('top')).toMatch(/^hosts +250 keys open/m);
  expect(await cli('breakers', 'list')).toMatch(/^hosts +- +250 keys open/m);
});

test.concurrent("a client is shown by its name: as a lease's holder, as a tenant, and where its own breaker is open", async () => {
  const { node, admin, weir, statsWhen } = await start({
    limits: { api: { limit: 1e6, per: '1s' }, scarce: { limit: 1, per: '10s' } },
    breakers: { hosts: { consecutiveFailures: 3, openFor: '1h' } },
  });
  const [orders, third] = [await stage.client(node.address, { name: 'orders' }), await stage.client(node.address)];
  const plain = stage.plain(node.address);
  const inspect = (rule) => admin.call('inspectKey', { rule, key: 'k' });
  let holders = [];
  await until('three hold leases', async () => {
    const unary = Array.from({ length: 10 }, () => plain.acquire({ checks: [{ rule: 'api', key: 'k' }] }));
    await Promise.all([leased(weir, 'api', 'k'), leased(orders, 'api', 'k'), ...unary]);
    holders = (await inspect('api')).leases.map(({ client }) => client);
    return holders.length === 3;
  });
  expect(new Set(holders)).toEqual(new Set([`${hostname()}:${process.pid}`, 'orders', `node ${node.address}`]));

  for (let i = 0; i < 4; i++) orders.acquire('scarce', 'k', { maxWaitMs: 60_000 });
  await until('it is in line', async () => (await inspect('scarce')).line?.shares[0]?.tenant === 'orders');

  await until('the breaker has heard from all three', async () => {
    await Promise.all([weir, orders, third].map((each) => each.protect('hosts', () => 1)));
    return (await admin.call('getStats')).breakers[0].calls >= 30;
  });
  for (let i = 0; i < 3; i++) await fail(orders, '');
  const { breakers } = await statsWhen((stats) => stats.breakers[0].openClients.length > 0);
  expect(breakers).toMatchObject([{ state: 'closed', openClients: ['orders'] }]);
});
