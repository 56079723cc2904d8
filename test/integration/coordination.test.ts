import { Etcd3 } from 'etcd3';
import { pino } from 'pino';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { EtcdCoordination } from '../../server/cluster/etcd.js';
import { encodeRecord } from '../../server/cluster/records.js';
import { adminClient } from '../rig/admin.js';
import { freePort } from '../rig/processes.js';
import { type Server, startEtcd, startRedis, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const stage = new Stage();
const rules = { limits: { ten: { limit: 10, per: '1h' } } };
let etcd: Server;
let redis: Server;
let admin: Etcd3;

beforeAll(async () => {
  [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
  admin = stage.keep(new Etcd3({ hosts: etcd.url }));
});
afterAll(() => stage.close());

const member = (namespace, options) => stage.node({ etcd: etcd.url, redis: redis.url, namespace, ...options });

function agreed(nodes) {
  return until('the nodes agree', () =>
    nodes
      .map((node) => node.status())
      .every(
        ({ leader, members }, _, all) =>
          leader && leader === all[0].leader && members.length === nodes.length && members.every((m) => m.shards > 0),
      ),
  );
}

test("a deposed leader's write is fenced out", async () => {
  const log = pino({ level: 'silent' });
  const [old, rival] = [1, 2].map(() =>
    stage.keep(new EtcdCoordination({ urls: [etcd.url], namespace: 'fence', log })),
  );
  await Promise.all([old.start(), rival.start()]);
  await until('both are connected', () => old.connected && rival.connected);
  const stand = (who) => who.write({ key: 'leader', value: 'me', ifRevision: 0 });
  expect([await stand(old), await stand(rival)]).toEqual([true, false]);
  await until('it sees its term', () => old.entries.has('leader'));
  const fence = { key: 'leader', created: old.entries.get('leader').created };
  expect(await old.write({ key: 'shards', value: 'in term', fence })).toBe(true);
  await admin.delete().key('fence/leader');
  expect(await stand(rival)).toBe(true);
  expect(await old.write({ key: 'shards', value: 'too late', fence })).toBe(false);
  expect(await admin.get('fence/shards').string()).toBe('in term');
});

test("a node without a file takes the cluster's rules, even if it came first", async () => {
  const bare = await member('bare');
  const full = await member('bare', { rules });
  await until('the rules arrive', () => bare.status().rules.limits?.ten !== undefined);
  await agreed([bare, full]);
  await full.close();
  const weir = await stage.client(bare.address);
  expect(await admitted(20, () => weir.acquire('ten', 'a'))).toBe(10);
  await bare.close();
});

test('a record in a newer format is left as it is', async () => {
  const future = JSON.stringify({ format: 99 });
  await admin.put('future/rules').value(future);
  const node = await member('future', { rules });
  await agreed([node]);
  await node.close();
  expect(await admin.get('future/rules').string()).toBe(future);
});

test.each(['leader', 'follower'])('a %s that restarts on its address takes the place of its old self', async (role) => {
  const listen = `127.0.0.1:${await freePort()}`;
  // With no lease, these stay until a node removes them.
  const leave = (key, record) => admin.put(`${role}/${key}`).value(encodeRecord(record));
  await leave('members/dead', { id: 'dead', address: listen, clients: 0, hasRules: true });
  await leave('shards', { owners: Array(128).fill('dead') });
  if (role === 'leader') await leave('leader', { id: 'dead' });
  const nodes = [await member(role, { rules }), await member(role, { rules, listen })];
  await agreed(nodes);
  await until('the live nodes have all shards', () =>
    nodes.every((node) => node.status().members.every(({ id, shards }) => id !== 'dead' && shards === 64)),
  );
  const operator = stage.keep(adminClient(nodes[0].address));
  await until('all is well', async () => (await operator.call('getStatus')).problems.length === 0);
  await Promise.all(nodes.map((node) => node.close()));
});

test('two live nodes that were given one address do not keep removing each other', async () => {
  const options = { rules, advertise: `127.0.0.1:${await freePort()}` };
  const first = await member('twins', options);
  await agreed([first]);
  const nodes = [first, await member('twins', options)];
  await agreed(nodes);
  await Promise.all(nodes.map((node) => node.close()));
});

test('limits go on without etcd, and a node that started meanwhile joins when it returns', async () => {
  const first = await member('away', { rules });
  await etcd.stop();
  const nodes = [first, await member('away', { rules })];
  const clients = await Promise.all(nodes.map((node) => stage.client(node.address)));
  expect(await admitted(20, (i) => clients[i % 2].acquire('ten', 'a'))).toBe(10);
  await etcd.start();
  await agreed(nodes);
});

test('without Redis, the owner of a key enforces its limit for all nodes', async () => {
  const nodes = await Promise.all([1, 2, 3].map(() => member('owners', { rules })));
  await agreed(nodes);
  const clients = await Promise.all(nodes.map((node) => stage.client(node.address)));
  await redis.stop();
  expect(await admitted(300, (i) => clients[i % 3].acquire('ten', `key ${i % 10}`))).toBe(100);
});
