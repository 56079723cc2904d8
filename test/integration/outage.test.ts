import { once } from 'node:events';
import { createServer } from 'node:net';
import { Redis } from 'ioredis';
import { afterEach, describe, expect, test } from 'vitest';
import { request } from '../rig/gate.js';
import { freePort } from '../rig/processes.js';
import { metric, startRedis, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const limits = {
  local: { limit: 10, per: '1h' },
  open: { limit: 1, per: '1h', onFailure: 'allow' },
  shut: { limit: 10, per: '1h', onFailure: 'deny' },
};
const rules = { limits };
const stage = new Stage();
afterEach(() => stage.close());

const recovered = (weir) => until('the store answers', async () => !(await weir.peek('local', 'probe')).degraded);

describe('before the first contact', () => {
  test('a client allows, unless it is told to deny', async () => {
    const nowhere = `127.0.0.1:${await freePort()}`;
    expect(await (await stage.early(nowhere)).acquire('any', 'a')).toMatchObject({ allowed: true, degraded: true });
    const strict = await stage.early(nowhere, { onFailure: 'deny' });
    expect(await strict.acquire('any', 'a')).toMatchObject({ allowed: false, reason: 'unavailable', degraded: true });
    expect(strict.tryLocal('any', 'a').allowed).toBe(false);
  });

  test("a client follows the rules it was given, then the cluster's", async () => {
    const listen = `127.0.0.1:${await freePort()}`;
    const weir = await stage.early(listen, { rules: { limits: { local: { limit: 3, per: '1h' } } } });
    expect(await admitted(20, () => weir.acquire('local', 'a'))).toBe(3);
    await stage.node({ rules, listen });
    await recovered(weir);
    expect(await admitted(20, () => weir.acquire('local', 'a'))).toBe(7);
    await expect(weir.acquire('any', 'a')).rejects.toThrow('unknown rule');
  });

  test('a gate follows onFailure, or the policies that it was given', async () => {
    const nowhere = `127.0.0.1:${await freePort()}`;
    const status = async (options) => {
      const weir = await stage.client(nowhere, { connectTimeoutMs: 0, ...options });
      return (await weir.gate(request('/'), { policy: 'p' })).status;
    };
    const rules = { limits: { r: { limit: 0, per: '1s' } }, policies: { p: { limits: [{ rule: 'r' }] } } };
    expect([await status({}), await status({ onFailure: 'deny' }), await status({ rules })]).toEqual([200, 503, 429]);
  });

  test('connect waits for a node that starts later', async () => {
    const listen = `127.0.0.1:${await freePort()}`;
    const connecting = stage.client(listen);
    const impatient = stage.client(listen, { connectTimeoutMs: 1000 });
    expect(await Promise.race([connecting, impatient.then(() => 'waiting')])).toBe('waiting');
    await stage.node({ rules: { limits: { none: { limit: 0, per: '1h' } } }, listen });
    expect(await (await connecting).acquire('none', 'a')).toMatchObject({ allowed: false, degraded: false });
  });

  test.each([
    [{ connectTimeout: 1 }, '"connectTimeout" is not an option'],
    [{ tls: { servername: 'a' } }, '"servername" is not an option'],
    [{ tls: 'ca.pem' }, 'options go in an object'],
    [{ onError: true }, 'onError'],
  ])('connect refuses %j', async (options, message) => {
    await expect(stage.early(`127.0.0.1:${await freePort()}`, options)).rejects.toThrow(message);
  });

  test('an address that never speaks holds up neither the start nor the other addresses', async () => {
    const mute = stage.keep(createServer((socket) => socket.on('error', () => {}).resume()).listen(0, '127.0.0.1'));
    await once(mute, 'listening');
    const address = `127.0.0.1:${mute.address().port}`;
    expect((await (await stage.client(address, { connectTimeoutMs: 50 })).acquire('local', 'a')).degraded).toBe(true);
    const weir = await stage.client(`${address},${(await stage.node({ rules })).address}`);
    expect((await weir.acquire('local', 'a')).degraded).toBe(false);
  });
});

test("with every node lost, clients follow each rule's onFailure and split a local limit", async () => {
  const node = await stage.node({ rules });
  const clients = await Promise.all([1, 2, 3].map(() => stage.client(node.address)));
  // Each client's place in the fleet is pushed a few times a second; a fourth stream shows when.
  const watcher = stage
    .plain(node.address)
    .raw.sync()
    .on('error', () => {});
  let pushes = 0;
  watcher.on('data', () => pushes++);
  await until('the fleet is pushed', () => pushes >= 2);
  await node.close();
  for (const weir of clients) await until('it notices', async () => (await weir.peek('local', 'a')).degraded);

  const shares = await Promise.all(clients.map((weir) => admitted(20, () => weir.acquire('local', 'a'))));
  for (const share of shares) expect([2, 3]).toContain(share);
  const [weir] = clients;
  expect(await admitted(20, () => weir.acquire('open', 'a'))).toBe(20);
  expect(await weir.acquire('shut', 'a')).toMatchObject({ allowed: false, reason: 'unavailable', degraded: true });
  const checks = [
    { rule: 'local', key: 'b' },
    { rule: 'shut', key: 'b' },
  ];
  expect(await admitted(20, () => weir.acquireAll(checks))).toBe(0);
  expect((await weir.acquire('local', 'b')).allowed).toBe(true);

  await stage.node({ rules, listen: node.address });
  await recovered(weir);
  expect((await weir.acquire('shut', 'a')).allowed).toBe(true);
});

describe('Redis', () => {
  test('while it is down the node limits from memory, and charges that afterwards', async () => {
    const redis = await startRedis();
    const node = await stage.node({ rules, redis: redis.url });
    const weir = await stage.client(node.address);
    await redis.stop();
    expect(await weir.acquire('local', 'a')).toMatchObject({ allowed: true, degraded: true });
    expect(await admitted(20, () => weir.acquire('local', 'a'))).toBe(9);
    expect(await metric(node.httpAddress, 'weir_store_up')).toBe(0);
    expect((await fetch(`http://${node.httpAddress}/readyz`)).status).toBe(200);
    await redis.start();
    await recovered(weir);
    expect(await weir.peek('local', 'a')).toMatchObject({ remaining: 0, degraded: false });
  });

  test('a node starts without it, and finds it later', async () => {
    const redis = await startRedis();
    await redis.stop();
    const weir = await stage.client((await stage.node({ rules, redis: redis.url })).address);
    expect((await weir.acquire('local', 'a')).degraded).toBe(true);
    await redis.start();
    await recovered(weir);
  });

  test('a node that is told READONLY connects anew', async () => {
    const redis = await startRedis();
    const weir = await stage.client((await stage.node({ rules, redis: redis.url })).address);
    const admin = new Redis(redis.url);
    const connections = async () => Number(/total_connections_received:(\d+)/.exec(await admin.info('stats'))[1]);
    const before = await connections();
    await admin.replicaof('127.0.0.1', await freePort());
    expect((await weir.acquire('local', 'a')).degraded).toBe(true);
    await until('it reconnects', async () => (await connections()) > before);
    await admin.replicaof('NO', 'ONE');
    admin.disconnect();
    await until('it writes again', async () => !(await weir.acquire('local', `${Math.random()}`)).degraded);
  });
});
