// The statistics of a cluster count each call once, also while a node is slow or has just restarted.
import { afterAll, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { metric, startCluster, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
const limits = Object.fromEntries(['a', 'b', 'c', 'quiet'].map((name) => [name, { limit: 1, per: '1h' }]));
const cluster = await startCluster({ limits, breakers: { db: { window: '1h' } } }, 2, '--store-timeout', '500ms');
const [first, second] = cluster.nodes;
afterAll(() => stage.close());

const statsOf = (node, request = {}) => stage.keep(adminClient(node.address)).call('getStats', request);
const called = ({ breakers }) => breakers.filter(({ calls }) => calls > 0);

// Enough keys that each node owns some.
const outcomes = Array.from({ length: 32 }, (_, i) => ({
  breaker: { name: 'db', key: `host-${i}` },
  successes: 3,
  failures: 1,
}));

const countedCalls = async () =>
  (await metric(first.http, 'weir_breaker_calls_total')) + (await metric(second.http, 'weir_breaker_calls_total'));

/** As soon as no node is too slow to answer. */
async function completeStats(node) {
  for (;;) {
    const stats = await statsOf(node);
    if (stats.silentNodes.length === 0) return stats;
  }
}

test('a rule that refuses on one node has its calls on another, where it is the least busy', async () => {
  const usage = Object.keys(limits).map((rule) => ({ rule, allowed: rule === 'quiet' ? 7 : 100 }));
  await stage.plain(second.address).report({ usage });
  await stage.plain(first.address).report({ usage: [{ rule: 'quiet', refused: 3 }] });
  const sum = (counts) => counts.reduce((a, b) => a + b, 0);
  await expect
    .poll(
      async () =>
        (await statsOf(first, { rules: 1 })).rules.map((each) => [each.rule, sum(each.allowed), sum(each.refused)]),
      { timeout: 30_000 },
    )
    .toEqual([['quiet', 7, 3]]);
});

test('outcomes that reach both a slow owner and the node that stands in for it count once', async () => {
  second.signal('SIGSTOP');
  await stage.plain(first.address).report({ client: 'a', sequence: 1, outcomes });
  second.signal('SIGCONT');
  await until('the owner has them too', async () => called(await statsOf(second, { local: true })).length > 0);
  for (const node of cluster.nodes) {
    const counts = called(await completeStats(node)).map(({ calls, failureRate }) => [calls, failureRate]);
    expect(counts).toEqual(Array(32).fill([4, 0.25]));
  }
  await until('all are in the metrics', async () => (await countedCalls()) >= 32 * 4);
  expect(await countedCalls()).toBe(32 * 4);
});

test('the outcomes of a dead owner count on the node that stands in, and a restarted node counts once', async () => {
  const counted = () => metric(first.http, 'weir_breaker_calls_total');
  await second.stop('SIGKILL');
  // The first report finds out that the owner is gone.
  await stage.plain(first.address).report({ client: 'a', sequence: 2, outcomes });
  const before = await counted();
  await stage.plain(first.address).report({ client: 'a', sequence: 3, outcomes });
  expect((await counted()) - before).toBe(32 * 4);
  await second.start();
  await until('it has shards', async () => (await metric(second.http, 'weir_shards')) > 0);
  expect((await completeStats(second)).nodes).toBe(2);
});
