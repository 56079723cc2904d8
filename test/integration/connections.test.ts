// How clients and their connections move between nodes, and what a node does with those that ask too much.
import { once } from 'node:events';
import { setImmediate as turn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { credentials, type ServiceError, status } from '@grpc/grpc-js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { AdminServiceClient } from '../../proto/gen/weir/v1/admin.js';
import { Shedder } from '../../server/overload/shedder.js';
import { MAX_STREAMS_A_CONNECTION } from '../../server/sync/streams.js';
import { fail, reaches, succeed } from '../rig/calls.js';
import { TcpProxy } from '../rig/proxy.js';
import { type Server, startEtcd, startRedis, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const stage = new Stage();
const rules = {
  limits: { many: { limit: 100_000, per: '1h' }, slow: { limit: 1, per: '1s' } },
  breakers: {
    long: { failures: 3, window: '1h', openFor: '1h' },
    quick: { failures: 3, window: '1h', openFor: '200ms' },
  },
};
let etcd: Server;
let redis: Server;

beforeAll(async () => {
  [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
});
afterAll(() => stage.close());

const member = (namespace, options = {}) =>
  stage.node({ rules, etcd: etcd.url, redis: redis.url, namespace, ...options });
const portOf = (node) => Number(node.address.split(':')[1]);
const balance = async (...nodes) => stage.keep(await TcpProxy.open(...nodes.map(portOf)));

async function deadEtcd() {
  const way = stage.keep(await TcpProxy.open(etcd.port));
  way.cut();
  return `http://${way.address}`;
}

test('clients spread to a new node, and those that know only one node stay', async () => {
  const old = await member('spread');
  const balancer = await balance(old);
  const targets = [old.address, old.address, ...Array(6).fill(balancer.address)];
  const clients = await Promise.all(targets.map((target) => stage.client(target)));
  const fresh = await member('spread');
  balancer.ports.push(portOf(fresh));
  await until('they have spread', () => fresh.status().clients >= 3 && old.status().clients <= 5);
  const decisions = await Promise.all(clients.map((weir) => weir.acquire('many', 'a')));
  expect(decisions.filter((d) => d.allowed && !d.degraded)).toHaveLength(8);
});

test("a unary caller's connection ages out with no error, and no call is charged twice", async () => {
  const node = await stage.node({ rules, connectionAgeMs: 30 });
  const balancer = await balance(node);
  const plain = stage.plain(balancer.address);
  await plain.acquire({ checks: [{ rule: 'slow' }] });
  const waiting = plain.acquire({ checks: [{ rule: 'slow' }], maxWaitMs: 10_000 });
  let calls = 0;
  const caller = async () => {
    while (balancer.connections < 8) {
      await plain.acquire({ checks: [{ rule: 'many' }] });
      calls++;
    }
  };
  await Promise.all(Array.from({ length: 16 }, caller));
  expect((await waiting).allowed).toBe(true);
  const { remaining } = await plain.acquire({ checks: [{ rule: 'many' }] });
  expect(remaining).toBe(100_000 - calls - 1);
});

test('a node that started without etcd closes no breaker', async () => {
  const first = await member('blind');
  const blind = await member('blind', { etcd: await deadEtcd() });
  const balancer = await balance(first);
  const weir = await stage.client(balancer.address);
  const witness = await stage.client(first.address);
  await until('the fleet has opened both', async () => {
    for (const name of ['long', 'quick']) await reaches(weir, name, '', fail);
    return ['long', 'quick'].every((name) => witness.breakerState(name) !== 'closed');
  });
  await witness.close();
  balancer.ports[0] = portOf(blind);
  await first.close();
  await until('the client has moved', () => blind.status().clients === 1);
  expect((await weir.acquire('many', 'a')).degraded).toBe(false);
  expect(await reaches(weir, 'long', '', succeed)).toBe(false);
  await until('a probe fails', () => reaches(weir, 'quick', '', fail));
  expect(weir.breakerState('quick')).not.toBe('closed');
  await until(
    'probes close it',
    async () => (await reaches(weir, 'quick', '', succeed)) && weir.breakerState('quick') === 'closed',
  );
});

test('a client does not take older rules from a node that started without etcd', async () => {
  const first = await member('older', { rules: { limits: { newer: { limit: 5, per: '1h', onFailure: 'deny' } } } });
  const blind = await member('older', { etcd: await deadEtcd() });
  const balancer = await balance(first);
  const weir = await stage.client(balancer.address);
  balancer.ports[0] = portOf(blind);
  await first.close();
  await until('the client has tried the other node', () => balancer.connections > 3);
  expect(await weir.acquire('newer', 'a')).toMatchObject({ allowed: false, degraded: true });
});

test('a client that stops reading is spared the pushes, and then gets the latest state', async () => {
  const limits = Object.fromEntries(Array.from({ length: 300 }, (_, i) => [`rule-${i}`, { limit: 1, per: '1s' }]));
  const node = await stage.node({ rules: { ...rules, limits } });
  const admin = stage.keep(
    new AdminServiceClient(node.address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 }),
  );
  const set = promisify(admin.setBreaker.bind(admin));
  const call = stage
    .plain(node.address)
    .raw.sync()
    .on('error', () => {});
  await once(call, 'data');
  call.pause();
  const key = 'k'.repeat(500);
  const changes = 1000;
  for (let i = 1; i < changes; i++) await set({ breaker: { name: 'long', key }, state: 'forced-closed' });
  await set({ breaker: { name: 'long', key }, state: 'forced-open' });
  const states: string[] = [];
  call.on('data', ({ breakers }) => states.push(...breakers.map(({ state }) => state)));
  call.resume();
  await until('it has the last state', () => states.at(-1) === 'forced-open');
  expect(states.length).toBeLessThan(changes / 2);
  call.cancel();
});

test('a connection takes a stated number of streams', async () => {
  const { raw } = stage.plain((await stage.node({ rules })).address);
  const calls = Array.from({ length: MAX_STREAMS_A_CONNECTION + 3 }, () => raw.sync());
  const codes = await Promise.all(
    calls.map(
      (call) =>
        new Promise((resolve) =>
          call.on('data', () => resolve(status.OK)).on('error', (e: ServiceError) => resolve(e.code)),
        ),
    ),
  );
  expect(codes.filter((code) => code !== status.OK)).toEqual(Array(3).fill(status.RESOURCE_EXHAUSTED));
  for (const call of calls) call.cancel();
});

test('a burst larger than the window is decided whole', async () => {
  const weir = await stage.client((await stage.node({ rules })).address);
  expect(await admitted(30_000, (i) => weir.acquire('many', `${i}`).then((d) => ({ allowed: !d.degraded })))).toBe(
    30_000,
  );
});

test('a node sheds behind a standing queue for the store, and stops when it has gone', async () => {
  const shedder = new Shedder(0);
  let answer = () => {};
  const queued = shedder.run(5000, () => new Promise<void>((resolve) => (answer = resolve)));
  await turn();
  expect(() => shedder.admit()).toThrow(/overloaded/);
  answer();
  await queued;
  expect(await shedder.run(1, async () => 'served')).toBe('served');
});

test('a node sheds in the second long turn in a row, and not in the first', async () => {
  const shedder = new Shedder(200);
  const longTurn = () => {
    for (const endAt = performance.now() + 220; performance.now() < endAt; ) shedder.admit();
  };
  longTurn();
  await turn();
  expect(longTurn).toThrow(/overloaded/);
  await turn();
  expect(() => shedder.admit()).not.toThrow();
});
