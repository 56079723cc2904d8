// The statistics of a cluster count each call once, also while a node is slow or has just restarted.
import { afterAll, expect, test } from 'vitest';
import { adminClient } from './rig/admin.js';
import { startCluster, until } from './rig/servers.js';
import { Stage } from './rig/stage.js';

const stage = new Stage();
const cluster = await startCluster({ breakers: { db: { window: '1h' } } }, 2, '--store-timeout', '500ms');
const [first, second] = cluster.nodes;
afterAll(() => stage.close());

const statsOf = (node, request = {}) => stage.keep(adminClient(node.address)).call('getStats', request);
const called = ({ breakers }) => breakers.filter(({ calls }) => calls > 0);

/** As soon as no node is too slow to answer. */
async function completeStats(node) {
  for (;;) {
    const stats = await statsOf(node);
    if (stats.silentNodes.length === 0) return stats;
  }
}

test('outcomes that reach both a slow owner and the node that stands in for it count once', async () => {
  // Enough keys that each node owns some.
  const outcomes = Array.from({ length: 32 }, (_, i) => ({
    breaker: { name: 'db', key: `host-${i}` },
    successes: 3,
    failures: 1,
  }));
  second.signal('SIGSTOP');
  await stage.plain(first.address).report({ client: 'a', sequence: 1, outcomes });
  second.signal('SIGCONT');
  await until('the owner has them too', async () => called(await statsOf(second, { local: true })).length > 0);
  for (const node of cluster.nodes) {
    const counts = called(await completeStats(node)).map(({ calls, failureRate }) => [calls, failureRate]);
    expect(counts).toEqual(Array(32).fill([4, 0.25]));
  }
});

test('a node that restarts on its address counts once, while its earlier self is still a member', async () => {
  await second.stop('SIGKILL');
  await second.start();
  expect((await completeStats(second)).nodes).toBe(2);
});
