import { once } from 'node:events';
import { afterAll, beforeAll, beforeEach, expect, type MockInstance, test, vi } from 'vitest';
import { SyncRequest } from '../../proto/gen/weir/v1/limiter.js';
import { Scheduler } from '../../server/fairness/scheduler.js';
import { buildReleasedSdk } from '../rig/released.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { admitted, PATIENCE_MS, Stage } from '../rig/stage.js';

const DAY = 86_400_000;
// Tokens come only from refunds and resets, so no test depends on the machine's speed.
const rules = {
  limits: {
    api: { limit: 12, per: '12h', burst: 12, mode: 'exact' },
    ranked: { limit: 12, per: '12h', burst: 12, mode: 'exact', priorities: { paid: '100%', batch: '0%' } },
    slots: { concurrency: 1 },
  },
};
const stage = new Stage();
let servers: { redis: string; etcd: string };
let clusters = 0;
let counted: MockInstance<Scheduler['counted']>;
beforeEach(() => {
  counted = vi.spyOn(Scheduler.prototype, 'counted');
  return () => counted.mockRestore();
});
beforeAll(async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  servers = { redis: redis.url, etcd: etcd.url };
});
afterAll(() => stage.close());

/** Three nodes, each with a client of its own. */
async function cluster() {
  const namespace = `lines${clusters++}`;
  const nodes = await Promise.all([0, 1, 2].map(() => stage.node({ ...servers, namespace, rules })));
  const owners = (node) => node.status().members.filter(({ shards }) => shards >= 42).length;
  await until('the shards are spread', () => nodes.every((node) => owners(node) === 3));
  return { nodes, clients: await Promise.all(nodes.map((node) => stage.client(node.address))) };
}

/** Resolves once the nodes' lines hold this many waiters. Nothing that a caller sees tells of that. */
function inLine(waiters: number) {
  return until(`${waiters} wait in line`, () => counted.mock.calls.reduce((sum, [more]) => sum + more, 0) === waiters);
}

test('waiters on three nodes stand in one line, and share by tenant', async () => {
  const { clients } = await cluster();
  const all = await clients[0].acquire('api', 'k', { cost: 12 });
  const served: string[] = [];
  const wait = (client, tenant) =>
    client.acquire('api', 'k', { tenant, maxWaitMs: DAY }).then(({ allowed }) => allowed && served.push(tenant));
  for (let i = 0; i < 8; i++) wait(clients[i % 2], 'many');
  await inLine(8);
  for (let i = 0; i < 3; i++) wait(clients[2], 'few');
  await inLine(11);

  await clients[0].settle(all, 6);
  await until('six are served', () => served.length === 6);
  expect(served.sort()).toEqual(['few', 'few', 'few', 'many', 'many', 'many']);
  expect((await clients[1].peek('api', 'k')).remaining).toBe(0);
  await Promise.all(clients.map((client) => client.close()));
  await inLine(0);
});

test('callers over gRPC and HTTP wait by priority, and one that hangs up leaves the line', async () => {
  const { nodes, clients } = await cluster();
  const all = await clients[0].acquire('ranked', 'k', { cost: 12 });
  const request = (priority) => ({ checks: [{ rule: 'ranked', key: 'k', tenant: 't', priority }], maxWaitMs: DAY });
  const post = (priority, signal?) =>
    fetch(`http://${nodes[1].httpAddress}/v1/acquire`, {
      method: 'POST',
      body: JSON.stringify(request(priority)),
      signal,
    }).then((response) => response.json());
  const hangUp = new AbortController();
  const batch = post('batch', hangUp.signal).catch(({ name }) => name);
  await inLine(1);
  const paid = [stage.plain(nodes[2].address).acquire(request('paid')), post('paid')];
  await inLine(3);

  await clients[0].settle(all, 10);
  expect(await admitted(2, (i) => paid[i])).toBe(2);
  hangUp.abort();
  expect(await batch).toBe('AbortError');
  await inLine(0);
  expect((await clients[0].peek('ranked', 'k')).remaining).toBe(0);
});

test('when an owner stops, its waiters are served at the next, and charged once', async () => {
  const { nodes, clients } = await cluster();
  // Each node owns some of so many keys.
  const keys = Array.from({ length: 30 }, (_, i) => `k${i}`);
  const taken = await Promise.all(keys.map((key) => clients[0].acquire('api', key, { cost: 12 })));
  const moving = await stage.client(nodes.map(({ address }) => address).join());
  const options = { tenant: 't', maxWaitMs: DAY };
  const waits = keys.flatMap((key) => [clients[0], moving].map((client) => client.acquire('api', key, options)));
  await inLine(waits.length);

  await Promise.all(clients.slice(1).map((client) => client.close()));
  for (const node of nodes.slice(1)) await node.close();
  await Promise.all(taken.map((decision) => clients[0].settle(decision, 7)));
  expect(await admitted(waits.length, (i) => waits[i])).toBe(waits.length);
  const levels = await Promise.all(keys.map((key) => clients[0].peek('api', key)));
  expect(levels.map(({ remaining }) => remaining)).toEqual(keys.map(() => 3));
});

test.each(['gRPC', 'HTTP'])('a node that stops refuses a caller that waits at it over %s', async (way) => {
  const node = await stage.node({ rules });
  const request = { checks: [{ rule: 'api', key: 'k' }], maxWaitMs: DAY };
  await stage.plain(node.address).acquire({ checks: [{ rule: 'api', key: 'k', cost: 12 }] });
  const post = () => fetch(`http://${node.httpAddress}/v1/acquire`, { method: 'POST', body: JSON.stringify(request) });
  const answer = way === 'HTTP' ? post().then((got) => got.json()) : stage.plain(node.address).acquire(request);
  await inLine(1);
  await node.close();
  expect((await answer).reason).toBe('over-limit');
});

test('a client that closes refuses its waiters, and their places go to others', async () => {
  const { clients } = await cluster();
  const held = await clients[0].permit('slots', 'k');
  const leaving = clients[1].permit('slots', 'k', { maxWaitMs: DAY });
  await inLine(1);
  const staying = clients[2].permit('slots', 'k', { maxWaitMs: DAY });
  await inLine(2);
  await clients[1].close();
  expect((await leaving).allowed).toBe(false);
  await held.release();
  expect((await staying).allowed).toBe(true);
});

test('the released SDK leaves room for a waiter, and takes what is left', async () => {
  const node = await stage.node({ rules });
  const weir = await stage.client(node.address);
  const old = stage.keep(await buildReleasedSdk().connect(node.address, { deadlineMs: PATIENCE_MS }));
  const all = await weir.acquire('ranked', 'k', { cost: 12 });
  const large = weir.acquire('ranked', 'k', { priority: 'paid', cost: 4, maxWaitMs: DAY });
  await inLine(1);
  await weir.settle(all, 9);
  expect((await old.acquire('ranked', 'k')).allowed).toBe(false);
  await weir.reset('ranked', 'k');
  expect((await large).allowed).toBe(true);
  await until('it is admitted', async () => (await old.acquire('ranked', 'k')).allowed);
});

test('malformed tickets are a fault of their own, which charges nothing, and the stream goes on', async () => {
  const node = await stage.node({ rules });
  const call = stage.plain(node.address).raw.sync().setMaxListeners(0);
  const next = (wanted) => new Promise((resolve) => call.on('data', (message) => wanted(message) && resolve(message)));
  let lastId = 0;
  const send = (fields, columns = {}) => {
    const id = ++lastId;
    const batch = { rules: ['api'], ruleIndexes: [0, 0], keys: ['a', 'a'], ...columns };
    const tickets = { batch, ids: [1, 2], indexes: [0, 0], waitMs: [1000, 1000], ...fields };
    call.write(SyncRequest.fromPartial({ id, tickets }));
    return next((message) => message.id === id).then(({ fault }) => fault?.message);
  };
  expect(await send({ ids: [1] })).toContain('an id, an index and a wait for each request');
  expect(await send({ batch: undefined })).toContain('an id, an index and a wait for each request');
  expect(await send({ indexes: [0, 1] })).toContain('that of a charge');
  expect(await send({}, { operations: [0, 1] })).toContain('that of a charge');
  expect(await send({}, { costs: [1, -1] })).toContain('cost must be');
  expect(await send({}, { flows: { tenants: ['t', 't'.repeat(5000)], priorities: ['', ''] } })).toContain('tenant');
  for (const bad of [Number.NaN, -1, 2 * DAY]) expect(await send({ waitMs: [1000, bad] })).toContain('waitMs must be');

  const turn = next(({ turns }) => turns?.ids.includes(2));
  expect(await send({}, { rules: ['unknown', 'api'], ruleIndexes: [0, 1] })).toBeUndefined();
  expect((await turn).turns.verdicts.remaining).toEqual([11]);
  await once(call.end(), 'end');
});
