import type { Redis } from 'ioredis';

/** Empties Redis between runs, but for the nodes' own records. Without those they would see a loss of data, and restore it. */
export async function clearCounters(redis: Redis): Promise<void> {
  for await (const keys of redis.scanStream({ count: 10_000 }) as AsyncIterable<string[]>) {
    const counters = keys.filter((key) => !key.includes(':#'));
    if (counters.length > 0) await redis.del(counters);
  }
}
