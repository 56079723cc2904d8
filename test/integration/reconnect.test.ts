import { once } from 'node:events';
import { afterAll, expect, test } from 'vitest';
import { cleanUp } from '../rig/processes.js';
import { startRedis } from '../rig/servers.js';
import { redisStore } from '../rig/stores.js';

afterAll(cleanUp);

test('a node finds out that it lost Redis, even if the connection was back before its next call', async () => {
  const store = await redisStore((await startRedis()).url);
  const [partition] = store.partitions;
  const probe = (sequence) => partition.probe({ sequence, confirmed: 0, notAfter: Number.POSITIVE_INFINITY });
  expect(await probe(1)).toMatchObject({ lastRun: 0 });
  const back = once(store.redis, 'ready');
  store.redis.disconnect(true);
  await back;
  await expect(probe(2)).rejects.toThrow('the connection to Redis was lost');
  expect(await probe(3)).toMatchObject({ lastRun: 1 });
  store.close();
});
