// The fixture is what format 1 looks like in Redis and etcd. A new format adds a fixture; none is ever rewritten.
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { credentials } from '@grpc/grpc-js';
import { Etcd3 } from 'etcd3';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ALGORITHMS } from '../../core/limits/limit.js';
import { PEEK, step } from '../../core/limits/step.js';
import { Rules } from '../../core/rules/rules.js';
import { AdminServiceClient } from '../../proto/gen/weir/v1/admin.js';
import { envoyCaller } from '../rig/envoy.js';
import { recordedLog } from '../rig/log.js';
import { command, startRedisCluster } from '../rig/redis-topologies.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { ManualStoreClock, redisStore } from '../rig/stores.js';

const fixture = JSON.parse(readFileSync('test/fixtures/format-1.json', 'utf8'));
const { rules } = fixture.etcd.rules;
const stage = new Stage();
let servers: { redis: string; etcd: string };
let etcd: Etcd3;
let redis: Redis;

beforeAll(async () => {
  const urls = (await Promise.all([startRedis(), startEtcd()])).map(({ url }) => url);
  servers = { redis: urls[0], etcd: urls[1] };
  redis = new Redis(urls[0]);
  stage.keep({ close: () => redis.disconnect() });
  etcd = stage.keep(new Etcd3({ hosts: urls[1], grpcOptions: { 'grpc.enable_http_proxy': 0 } }));
});
afterAll(() => stage.close());

const admin = (node, method, request) => {
  const client = stage.keep(new AdminServiceClient(node.address, credentials.createInsecure()));
  return promisify(client[method]).call(client, request);
};

async function expectCounters(url) {
  const clock = Object.assign(new ManualStoreClock(), { elapsed: fixture.elapsedMs });
  const store = stage.keep(await redisStore(url, clock, 'weir'));
  const { limits } = new Rules(rules);
  const verdicts = await store.apply(
    fixture.counters.map(({ rule, key }) => step(limits.get(rule).base, key, PEEK, 1)),
  );
  expect(verdicts).toMatchObject(fixture.counters.map(({ remaining, resetMs }) => ({ remaining, resetMs })));
}

test('the counters of every algorithm are read from Redis', async () => {
  expect(fixture.counters.map(({ rule }) => rule)).toEqual(expect.arrayContaining([...ALGORITHMS]));
  for (const { name, hex } of fixture.counters) await redis.set(name, Buffer.from(hex, 'hex'));
  await expectCounters(servers.redis);
});

test('and from a Redis Cluster, under their tags', async () => {
  const { url, primaries } = await startRedisCluster();
  for (const { clusterName, hex } of fixture.counters) {
    await Promise.any(primaries.map((primary) => command(primary, 'set', clusterName, Buffer.from(hex, 'hex'))));
  }
  await expectCounters(url);
});

test('a node reads every record from etcd', async () => {
  for (const [key, record] of Object.entries(fixture.etcd)) await etcd.put(`weir/${key}`).value(JSON.stringify(record));
  const { log, text } = recordedLog();
  const node = await stage.node({ ...servers, log });
  const { id, address } = fixture.etcd['members/first'];
  expect(node.status()).toMatchObject({ leader: id, rules });
  expect(node.status().members).toContainEqual({ id, address, shards: fixture.etcd.shards.owners.length });
  const { breakers } = await admin(node, 'listBreakers', {});
  const stored = Object.entries(fixture.etcd).filter(([key]) => key.startsWith('breakers/'));
  expect(stored).toHaveLength(5);
  for (const [, { name, key, state }] of stored) {
    const expected = { breaker: { name, key }, state: state.name, since: state.since, trips: state.trips };
    expect(breakers).toContainEqual(expect.objectContaining(expected));
  }
  expect((await admin(node, 'listBans', {})).bans).toMatchObject([{ rule: 'sliding-window', key: '192.0.2.1' }]);
  const entries = [
    { key: 'path', value: '/a/b' },
    { key: 'user', value: 'alice' },
  ];
  await stage.keep(envoyCaller(node.address, '')).grpc({ domain: 'shop', descriptors: [{ entries }] });
  expect(await redis.keys('weir:@envoy*')).toEqual(['weir:@envoy/shop/path_%2fa%2f*/user:0:5:alice']);
  expect(text()).not.toContain('cannot read');
});

test('rules that are stored as patches are read, with their history', async () => {
  const { records } = JSON.parse(readFileSync('test/fixtures/rules-2.json', 'utf8'));
  for (const [key, record] of Object.entries(records)) await etcd.put(`patches/${key}`).value(JSON.stringify(record));
  const node = await stage.node({ ...servers, namespace: 'patches' });
  const filed = Object.fromEntries(Array.from({ length: 400 }, (_, i) => [`tenant-${i}`, { limit: 9 }]));
  const { 'tenant-0': _, ...left } = filed;
  expect(node.status().rules.limits.api).toEqual({ limit: 5, per: '1h', overrides: { ...left, acme: { limit: 1 } } });
  expect((await admin(node, 'getRules', {})).edited).toEqual([{ section: 'limits', name: 'api' }]);
  await admin(node, 'rollBackRules', { version: 1 });
  expect(node.status().rules.limits.api.overrides).toEqual(filed);
  expect((await admin(node, 'getRules', {})).edited).toEqual([]);
});

test('pauses are read', async () => {
  const records = JSON.parse(readFileSync('test/fixtures/pauses-1.json', 'utf8'));
  for (const [key, record] of Object.entries(records)) await etcd.put(`paused/${key}`).value(JSON.stringify(record));
  const node = await stage.node({ ...servers, rules, namespace: 'paused' });
  expect((await admin(node, 'listBans', {})).bans).toMatchObject([{ key: 'paused', paused: true }]);
});

const NEWER = JSON.stringify({ format: 3 });

test.each(['rules', 'shards', 'leader', 'members/newer', 'breakers/db:', 'bans/db:a', 'pauses/db:a'])(
  'a newer %s is named and left alone',
  async (key) => {
    const namespace = key.replace(/\W/g, '');
    await etcd.put(`${namespace}/${key}`).value(NEWER);
    const { log, text } = recordedLog();
    const node = await stage.node({ ...servers, rules, namespace, log });
    await until('it has joined', () => node.status().members.length > 0 && (key === 'leader' || node.status().leader));
    await admin(node, 'setBreaker', { breaker: { name: 'db', key: '' }, state: 'forced-open' });
    await node.close();
    expect(text()).toContain(`${key} is stored in format 3; this node reads format ${key === 'rules' ? 2 : 1}`);
    expect(await etcd.get(`${namespace}/${key}`).string()).toBe(NEWER);
  },
);

test('a leader that finds a newer record in place of its own no longer leads', async () => {
  const node = await stage.node({ ...servers, rules, namespace: 'deposed' });
  await until('it leads', () => node.status().leader === node.status().id);
  await etcd.put('deposed/leader').value(NEWER);
  await until('it has stood down', () => node.status().leader === undefined);
});

test.each(ALGORITHMS)('a newer %s counter is named and left alone', async (rule) => {
  const newer = Buffer.from(fixture.counters.find((counter) => counter.rule === rule).hex, 'hex').fill(2, 0, 1);
  await redis.set(`newer:${rule}:k`, newer);
  const { log, text } = recordedLog();
  const node = await stage.node({ redis: servers.redis, rules, namespace: 'newer', log });
  expect(await stage.plain(node.address).acquire({ checks: [{ rule, key: 'k' }] })).toMatchObject({ degraded: true });
  await node.close();
  expect(text()).toContain('a counter is stored in format 2; this node reads format 1');
  expect(await redis.getBuffer(`newer:${rule}:k`)).toEqual(newer);
});
