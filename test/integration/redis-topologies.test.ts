import { afterEach, expect, test } from 'vitest';
import { TAGS } from '../../server/store/redis/redis.js';
import { TcpProxy } from '../rig/proxy.js';
import { command, startRedisCluster, startSentinel } from '../rig/redis-topologies.js';
import { until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

const rules = { limits: { five: { limit: 5, per: '1h' }, one: { limit: 1, per: '1h' } } };
const keys = Array.from({ length: 200 }, (_, i) => `k${i}`);
const clientOn = async (redis) => stage.client((await stage.node({ rules, redis })).address);
const chargeAll = (weir) => Promise.all(keys.map((key) => weir.acquire('five', key)));
const counters = async (server) => (await command(server, 'keys', '*five:*')).length;
const each = (fields) => keys.map(() => fields);

test('after a Sentinel failover the node finds the new primary, with its counters', async () => {
  const { url, primary, replica } = await startSentinel();
  const weir = await clientOn(url);
  expect(await chargeAll(weir)).toMatchObject(each({ remaining: 4, degraded: false }));
  await until('the replica has them', async () => (await counters(replica)) === keys.length);
  await primary.stop();
  await until('decisions are exact again', async () => !(await weir.acquire('five', 'other', { cost: 0 })).degraded);
  expect(await chargeAll(weir)).toMatchObject(each({ remaining: 3, degraded: false }));
});

test('a primary that turns into a replica is left for the new one', async () => {
  const { url, replica, sentinel } = await startSentinel();
  const weir = await clientOn(url);
  await command(sentinel, 'sentinel', 'failover', 'weir');
  // A promotion closes the replica's connections, so it is not asked before then.
  await until('the replica is promoted', () => sentinel.output.includes('+promoted-slave'));
  expect(await command(replica, 'info')).toContain('role:master');
  let n = 0;
  await until('the new primary counts', async () => {
    const key = `k${n++}`;
    return !(await weir.acquire('five', key)).degraded && (await command(replica, 'exists', `weir:five:${key}`));
  });
  expect(await weir.acquire('five', `k${n - 1}`)).toMatchObject({ remaining: 3, degraded: false });
});

test('on a Redis Cluster, keys spread evenly and requests stay all or none, also while slots move', async () => {
  const { url, primaries, moveSlot } = await startRedisCluster();
  const slots = await Promise.all(TAGS.map((tag) => command(primaries[0], 'cluster', 'keyslot', tag)));
  expect(slots.map((slot) => Math.floor((slot * TAGS.length) / 16_384))).toEqual(TAGS.map((_, i) => i));
  const weir = await clientOn(url);
  expect(await chargeAll(weir)).toMatchObject(each({ remaining: 4, degraded: false }));
  for (const primary of primaries) expect(await command(primary, 'dbsize')).toBeGreaterThan(keys.length / 5);

  const pairs = () =>
    admitted(keys.length, (i) =>
      weir.acquireAll([
        { rule: 'five', key: keys[i] },
        { rule: 'one', key: `${i % 50}` },
      ]),
    );
  // Every slot is half moved at once.
  const midway = slots.reduce(
    (inner, slot) => () => moveSlot(slot, inner),
    async () => {
      expect(await chargeAll(weir)).toMatchObject(each({ remaining: 3, degraded: false }));
      expect(await pairs()).toBe(50);
    },
  );
  await midway();
  const after = await chargeAll(weir);
  expect(after.filter((d) => d.degraded)).toEqual([]);
  expect(after.reduce((sum, d) => sum + d.remaining, 0)).toBe(2 * keys.length - 50);
});

test('a Cluster is found through a load balancer that is none of its nodes', async () => {
  const { primaries } = await startRedisCluster();
  const balancer = stage.keep(await TcpProxy.open(...primaries.map(({ port }) => port)));
  const weir = await clientOn(`redis+cluster://${balancer.address}`);
  expect(await chargeAll(weir)).toMatchObject(each({ remaining: 4, degraded: false }));
});

test("with Redis's default of full coverage, the loss of one primary degrades every key, and no usage is lost", async () => {
  // The timeout only hastens the verdict of the other primaries.
  const { url, primaries } = await startRedisCluster('--cluster-node-timeout', '2000');
  const weir = await clientOn(url);
  const peekAll = () => Promise.all(keys.map((key) => weir.peek('five', key)));
  await chargeAll(weir);
  await primaries[1].stop();
  for (const primary of [primaries[0], primaries[2]]) {
    await until('the Cluster is down', async () => /state:fail/.test(await command(primary, 'cluster', 'info')));
  }
  expect(await chargeAll(weir)).toMatchObject(each({ allowed: true, remaining: 3, degraded: true }));
  await primaries[1].start();
  await until('all are exact again', async () => (await peekAll()).every((d) => !d.degraded && d.remaining === 3));
});

test('without full coverage, the loss of one primary degrades only its own keys, until it returns', async () => {
  const { url, primaries } = await startRedisCluster('--cluster-require-full-coverage', 'no');
  const weir = await clientOn(url);
  await chargeAll(weir);
  const lost = await counters(primaries[1]);
  await primaries[1].stop();
  const during = await chargeAll(weir);
  expect(during).toMatchObject(each({ allowed: true, remaining: 3 }));
  expect(during.filter((d) => d.degraded)).toHaveLength(lost);
  await primaries[1].start();
  await until('all are exact again', async () =>
    (await Promise.all(keys.map((key) => weir.peek('five', key)))).every((d) => !d.degraded),
  );
});
