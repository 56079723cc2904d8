// A released node beside today's, as in a rolling upgrade, on real etcd and Redis.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { buildReleasedNode, releasedSources } from '../rig/released.js';
import { metric, startCluster, until } from '../rig/servers.js';
import { admitted, PATIENCE_MS, Stage } from '../rig/stage.js';

const ALGORITHMS = ['token-bucket', 'fixed-window', 'sliding-window', 'sliding-log'] as const;
const RULES = {
  limits: {
    ...Object.fromEntries(
      ALGORITHMS.map((algorithm) => [algorithm, { limit: 10, per: '30d', algorithm, mode: 'exact' as const }]),
    ),
    plain: { limit: 1e9, per: '1m' },
  },
};
const PATIENT = ['--store-timeout', `${PATIENCE_MS}ms`];

const stage = new Stage();
const running: { stop(): Promise<unknown> }[] = [];
let spawnReleased: ReturnType<typeof buildReleasedNode>;

beforeAll(() => {
  spawnReleased = buildReleasedNode();
});
afterEach(() => Promise.all(running.splice(0).map((each) => each.stop())));
afterAll(() => stage.close());

/** One released node, and `size` of today's. */
async function mixedCluster(size: number) {
  const cluster = await startCluster(RULES, size, ...PATIENT, '--drain', '200ms');
  const { redis, etcd, file, nodes } = cluster;
  const old = await spawnReleased('--rules', file, '--redis', redis.url, '--etcd', etcd.url, ...PATIENT);
  running.push(cluster, old);
  await until('the shards are spread', async () => {
    const shards = await Promise.all([old, ...nodes].map((node) => metric(node.http, 'weir_shards')));
    return Math.max(...shards) - Math.min(...shards) <= 1 && !shards.includes(0);
  });
  const admin = stage.keep(adminClient(nodes[0].address));
  let tried = 0;
  /** An unused key of each rule. */
  const keysOf = async (owner) => {
    const checks: { rule: string; key: string }[] = [];
    for (const rule of ALGORITHMS) {
      await until('the owner has a key', async () => {
        const check = { rule, key: `${tried++}` };
        return (await admin.call('inspectKey', check)).owner === owner.address && checks.push(check) > 0;
      });
    }
    return checks;
  };
  return { redis, old, nodes, keysOf };
}

/** Makes `calls` calls on each key through a node, and tells by rule how many were admitted. */
async function spend(node, checks, calls: number) {
  const weir = await stage.client(node.address);
  const counts = {};
  for (const { rule, key } of checks) counts[rule] = await admitted(calls, () => weir.acquire(rule, key));
  await weir.close();
  return counts;
}

const each = (count: number) => Object.fromEntries(ALGORITHMS.map((rule) => [rule, count]));

test('the protocol has grown by additions only', () => {
  const released = join(releasedSources('proto'), 'proto');
  const buf = spawnSync('node_modules/.bin/buf', ['breaking', 'proto', '--against', released], { encoding: 'utf8' });
  expect(buf).toMatchObject({ stdout: '', status: 0 });
});

test('while Redis is down, an owner of either version goes on from the level that the other heard', async () => {
  const { redis, old, nodes, keysOf } = await mixedCluster(1);
  const versions = { old, new: nodes[0] };
  const trials = [];
  for (const [spentOn, calledOn, owner] of [
    ['old', 'old', 'new'],
    ['new', 'new', 'old'],
    ['new', 'old', 'new'],
  ]) {
    const checks = await keysOf(versions[owner]);
    expect(await spend(versions[spentOn], checks, 4)).toEqual(each(4));
    trials.push({ name: `spent on ${spentOn}, called on ${calledOn}, owned by ${owner}`, calledOn, checks });
  }
  await redis.stop();
  for (const { name, calledOn, checks } of trials) {
    expect.soft(await spend(versions[calledOn], checks, 2), name).toEqual(each(2));
    expect.soft(await spend(versions[calledOn], checks, 12), name).toEqual(each(4));
  }
});

test('a released owner counts its own admissions once when a recalled level includes them', async () => {
  const { redis, old, nodes, keysOf } = await mixedCluster(2);
  const checks = await keysOf(old);
  await spend(nodes[0], checks, 4);
  await redis.stop();
  expect(await spend(nodes[0], checks, 2)).toEqual(each(2));
  expect(await spend(nodes[1], checks, 12)).toEqual(each(4));
});

test('a node that leaves gives its levels to one that can take them', async () => {
  const { redis, old, nodes, keysOf } = await mixedCluster(2);
  const checks = await keysOf(old);
  await spend(nodes[1], checks, 4);
  expect(await nodes[1].stop('SIGTERM')).toBe(0);
  await redis.stop();
  expect(await spend(nodes[0], checks, 12)).toEqual(each(6));
});

test('a sliding window is leased only once the released node has gone, since it misreads a charge dated ahead', async () => {
  const { old, nodes } = await mixedCluster(1);
  const plain = stage.plain(nodes[0].address);
  const renewals = Array.from({ length: 30 }, (_, i) => ({ rule: 'plain', key: `${i}`, demand: 100, window: true }));
  let sequence = 0;
  const granted = async () =>
    (await plain.report({ client: 'holder', sequence: ++sequence, renewals })).grants.filter(
      ({ tokens }) => tokens > 0,
    );
  expect(await granted()).toEqual([]);
  await old.stop();
  await until('every key is leased', async () => (await granted()).length === renewals.length);
});
