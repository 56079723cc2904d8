import { readFileSync } from 'node:fs';
import { noop } from 'cockatiel';
import { Etcd3, MaintenanceClient } from 'etcd3';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { KINDS } from '../../server/health/problems.js';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { healthy, shows, statusOf } from '../rig/health.js';
import { spawnNode, startCluster, startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

const rules = { limits: { ten: { limit: 10, per: '1h' } } };
const lostOn = async (node) => (await statusOf(node)).lost.map(({ address }) => address);

async function cluster(size) {
  const { nodes, file, redis, etcd } = await startCluster(rules, size);
  const add = () => spawnNode('--rules', file, '--redis', redis.url, '--etcd', etcd.url);
  const records = stage.keep(new Etcd3({ hosts: etcd.url })).namespace('weir/nodes/');
  const recorded = (count) => until(`${count} are on record`, async () => (await records.getAll().count()) === count);
  await recorded(size);
  return { nodes, add, recorded };
}

test('each kind of problem is in the manual', () => {
  const manual = readFileSync('docs/health.md', 'utf8');
  for (const kind of KINDS) expect(manual).toContain(`| \`${kind}\` |`);
});

test.each(['anyone', 'only root'])('a full etcd, whose status %s may ask for, shows until mended', async (who) => {
  if (who === 'only root') {
    const refusal = new Error('etcdserver: permission denied');
    const status = vi.spyOn(MaintenanceClient.prototype, 'status').mockRejectedValue(refusal);
    onTestFinished(() => status.mockRestore());
  }
  const [etcd, redis] = await Promise.all([startEtcd('--quota-backend-bytes', '2000000'), startRedis()]);
  const stores = { etcd: etcd.url, redis: redis.url };
  const first = await stage.node({ rules, ...stores });
  await healthy(first);
  const other = stage.keep(new Etcd3({ hosts: etcd.url, faultHandling: { global: noop, host: () => noop } }));
  const fill = () => other.put('filler').value(Buffer.alloc(300_000));
  await until('etcd is full', () => fill().then(() => false, Boolean));
  await shows(first, 'etcd-full', /^etcd is full \(NOSPACE\)/);

  const second = await stage.node(stores);
  expect(second.status().rules).toEqual(rules);
  expect(await (await stage.client(second.address)).acquire('ten', 'a')).toMatchObject({ allowed: true });
  expect((await statusOf(second)).problems).toEqual([expect.stringMatching(/^etcd is full/)]);
  const edit = () =>
    stage.keep(adminClient(first.address)).call('setOverride', { rule: 'ten', key: 'a', text: 'limit: 1' });
  await expect(edit()).rejects.toThrow('etcd is full');

  const { header } = await other.delete().key('filler');
  await other.kv.compact({ revision: header.revision, physical: true });
  await other.maintenance.defragment();
  for (const { memberID } of (await other.maintenance.alarm({ action: 0 })).alarms)
    await other.maintenance.alarm({ action: 2, alarm: 1, memberID });
  await until('the new node has joined', () => first.status().members.length === 2);
  for (const node of [first, second]) await healthy(node);
  await edit();
});

test('nodes that died stay listed through a restart of the rest, until replaced or dismissed', async () => {
  const { nodes, add, recorded } = await cluster(4);
  const [last, ...dead] = nodes;
  await Promise.all(dead.map((node) => node.stop()));
  await until('three are lost', async () => (await lostOn(last)).length === 3);
  await shows(last, 'lost-node', new RegExp(`^Lost without draining: .*${dead[0].address}`));
  expect(await runWeir(['status', '--address', last.address])).toEqual({
    code: 4,
    output: expect.stringMatching(new RegExp(`^${dead[0].address} .* lost$`, 'm')),
  });

  await dead[1].start();
  await until('it has taken its own place', async () => (await lostOn(last)).length === 2);
  await recorded(4);
  expect(await lostOn(last)).toEqual([dead[0].address, dead[2].address].sort());
  await last.stop('SIGTERM');
  await last.start();
  await recorded(4);
  expect(await lostOn(last)).toHaveLength(2);
  const newcomer = await add();
  await until('one is replaced', async () => (await lostOn(newcomer)).length === 1);

  const [address] = await lostOn(newcomer);
  const dismiss = (node) => runWeir(['nodes', 'dismiss', node, '--address', newcomer.address, '--user', 'ops']);
  expect(await dismiss(last.address)).toEqual({ code: 4, output: `${last.address} is not listed as lost.\n` });
  expect(await dismiss(address)).toEqual({ code: 0, output: `Dismissed ${address}.\n` });
  await until('it is audited', () => /"action":"dismiss node".*"user":"ops"/.test(newcomer.output));
  await healthy(last);
});

test('a rollout, a scale-down and a node replaced before its lease ended leave none listed', async () => {
  const { nodes, add, recorded } = await cluster(3);
  const first = await add();
  await nodes[0].stop('SIGTERM');
  await nodes[1].stop('SIGTERM');
  await nodes[2].stop();
  await add();
  await recorded(2);
  await healthy(first);
});

test('a node that hangs shows in the metric, and is not lost once it wakes', async () => {
  const { nodes } = await cluster(2);
  nodes[1].signal('SIGSTOP');
  await shows(nodes[0], 'lost-node', /^Lost without draining/);
  nodes[1].signal('SIGCONT');
  await healthy(nodes[0]);
});

test('a member that cannot be reached shows in the metric', async () => {
  const [etcd, redis, elsewhere] = await Promise.all([startEtcd(), startRedis(), stage.node({ rules })]);
  const options = { rules, etcd: etcd.url, redis: redis.url };
  const [first] = await Promise.all([stage.node(options), stage.node({ ...options, advertise: elsewhere.address })]);
  await shows(first, 'silent-node', new RegExp(`^No answer from ${elsewhere.address}`));
});
