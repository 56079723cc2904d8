// Many overrides, beside a released node and a released SDK.
import { afterAll, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { buildReleasedNode, buildReleasedSdk } from '../rig/released.js';
import { startCluster } from '../rig/servers.js';
import { PATIENCE_MS, Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

const becomes = (read, value) => expect.poll(read, { timeout: 30_000, interval: 20 }).toEqual(value);
const csvOf = (count) => ['key,limit', ...Array.from({ length: count }, (_, i) => `tenant-${i},9`)].join('\n');

function admin({ address }) {
  const { call } = stage.keep(adminClient(address));
  const set = (key, limit) => call('setOverride', { rule: 'api', key, text: `limit: ${limit}` });
  const limitsOf = (...keys) =>
    Promise.all(keys.map(async (key) => (await call('inspectKey', { rule: 'api', key })).limit));
  return { call, set, limitsOf };
}

test('a released node reads and edits what fits it, and a released SDK follows 100,000 once it has gone', async () => {
  const [spawnReleased, sdk] = [buildReleasedNode(), buildReleasedSdk()];
  const { redis, etcd, file, nodes } = await startCluster({ limits: { api: { limit: 5, per: '1h' } } }, 1);
  const current = admin(nodes[0]);
  await current.call('importOverrides', { rule: 'api', text: csvOf(5000) });
  await current.set('a', 1);

  const node = await spawnReleased('--rules', file, '--redis', redis.url, '--etcd', etcd.url);
  const old = admin(node);
  await becomes(() => old.limitsOf('a', 'tenant-4999'), [1, 9]);
  await old.set('b', 2);
  await current.set('c', 3);
  for (const each of [old, current]) await becomes(() => each.limitsOf('a', 'b', 'c', 'tenant-0'), [1, 2, 3, 9]);
  const many = { rule: 'api', text: csvOf(100_000) };
  await expect(current.call('importOverrides', many)).rejects.toThrow('upgrade every node first');

  await node.stop();
  await becomes(() => current.call('importOverrides', many).then(Boolean, () => false), true);
  const options = { deadlineMs: PATIENCE_MS, connectTimeoutMs: PATIENCE_MS };
  const weir = stage.keep(await sdk.connect(nodes[0].address, options));
  expect((await weir.acquire('api', 'tenant-99999')).remaining).toBe(8);
  await current.call('setOverride', { rule: 'api', key: 'b', text: '{ limit: 0, onFailure: allow }' });
  // Only the rules that it was pushed can tell it what to do with no node.
  await becomes(async () => (await weir.acquire('api', 'b')).allowed, false);
  await nodes[0].stop('SIGKILL');
  await becomes(async () => (await weir.acquire('api', 'b', { cost: 100 })).allowed, true);

  // The history reaches through both formats.
  const later = await stage.node({ etcd: etcd.url, redis: redis.url });
  await admin(later).call('rollBackRules', { version: 2 });
  expect(await admin(later).limitsOf('a', 'tenant-4999', 'tenant-5000')).toEqual([5, 9, 5]);
}, 120_000);
