import { promisify } from 'node:util';
import { credentials } from '@grpc/grpc-js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { AdminServiceClient } from '../../proto/gen/weir/v1/admin.js';
import { MAX_KEYS_A_RULE } from '../../server/cluster/record-quota.js';
import { request } from '../rig/gate.js';
import { metric, startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
let servers: { redis: string; etcd: string };
beforeAll(async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  servers = { redis: redis.url, etcd: etcd.url };
});
afterAll(() => stage.close());

const rulesFor = (time) => ({
  limits: { login: { limit: 1, per: '1h' } },
  policies: {
    p: {
      trustedProxies: 'none',
      limits: [{ rule: 'login', by: 'ip', match: { route: '/login' }, ban: { after: 6, within: '1h', for: time } }],
    },
  },
});
const admin = (node, method, message = {}) => {
  const client = stage.keep(new AdminServiceClient(node.address, credentials.createInsecure()));
  return promisify(client[method]).call(client, message);
};
const address = '2001:db8::1';
const key = '2001:db8::/56';
const banned = (weir) => !weir.gate(request('/other', { address })).allowed;
const knock = async (weir, times) => {
  for (let i = 0; i < times; i++) await weir.gate(request('/login', { address }));
};

test('refusals add up across the fleet; the ban reaches every client, outlives the nodes and can be lifted', async () => {
  const start = () => stage.node({ ...servers, rules: rulesFor('1h') });
  const nodes = await Promise.all([start(), start()]);
  const [first, second, idle] = await Promise.all([0, 1, 1].map((i) => stage.client(nodes[i].address)));
  // One passes. Of the five refusals, most are made from memory.
  await knock(first, 4);
  await knock(second, 2);
  await Promise.all([first.close(), second.close()]);
  expect((await admin(nodes[0], 'listBans')).bans).toEqual([]);
  await knock(await stage.client(nodes[0].address), 1);
  await until('the ban is pushed', () => banned(idle));
  expect(await metric(nodes[1].httpAddress, 'weir_bans')).toBe(1);
  await Promise.all(nodes.map((node) => node.close()));

  const node = await start();
  const late = await stage.client(node.address);
  expect(late.gate(request('/other', { address })).retryAfterMs).toBeGreaterThan(3_500_000);
  expect((await admin(node, 'listBans')).bans).toMatchObject([{ rule: 'login', key }]);
  expect(await admin(node, 'liftBan', { rule: '', key: '2001:db8::9' })).toMatchObject({
    lifted: [{ key }],
    stored: true,
  });
  await until('it is lifted', () => !banned(late));
  expect((await late.gate(request('/login', { address }))).allowed).toBe(true);
  await knock(late, 5);
  await late.close();
  expect((await admin(node, 'listBans')).bans).toEqual([]);
});

test('a ban ends by itself, and a report that arrives twice counts once', async () => {
  const node = await stage.node({ rules: rulesFor('2s') });
  const [weir, plain] = [await stage.client(node.address), stage.plain(node.address)];
  const report = (sequence) => plain.report({ client: 'c', sequence, strikes: [{ rule: 'login', key, count: 3 }] });
  await report(1);
  await report(1);
  expect((await admin(node, 'listBans')).bans).toEqual([]);
  await Promise.all([report(2), until('it is banned', () => banned(weir))]);
  await until('it has ended', () => !banned(weir));
});

test('bans are bounded in number', async () => {
  const node = await stage.node({ rules: rulesFor('1h') });
  const plain = stage.plain(node.address);
  for (let from = 0; from <= MAX_KEYS_A_RULE; from += 1000) {
    await plain.report({
      strikes: Array.from({ length: 1000 }, (_, i) => ({ rule: 'login', key: `${from + i}`, count: 6 })),
    });
  }
  expect((await admin(node, 'listBans')).bans).toHaveLength(MAX_KEYS_A_RULE);
});

test.each(['a lone node', 'a cluster'])(
  'on %s, a lifted key is served, and late refusals do not ban it again',
  async (kind) => {
    const node = await stage.node({ ...(kind === 'a cluster' && servers), rules: rulesFor('1h') });
    const headers = { 'x-forwarded-uri': '/login', 'x-forwarded-method': 'GET', 'x-forwarded-for': '192.0.2.9' };
    const ask = async () => (await fetch(`http://${node.httpAddress}/v1/forward-auth`, { headers })).status;
    const mine = async () => (await admin(node, 'listBans')).bans.filter((ban) => ban.key === '192.0.2.9');
    const earnBan = () => until('it is banned', async () => (await ask()) === 429 && (await mine()).length === 1);
    await earnBan();
    await admin(node, 'liftBan', { rule: '', key: '192.0.2.9' });
    await stage.plain(node.address).report({ strikes: [{ rule: 'login', key: '192.0.2.9', count: 50 }] });
    expect([await mine(), await ask(), await ask()]).toEqual([[], 204, 429]);
    await earnBan();
  },
);
