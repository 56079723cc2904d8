import { Redis } from 'ioredis';

/** As in lua/call.lua: the store's clock runs this much slower while it is ahead of Redis's. */
const SLEW = 0.995;

/**
 * Sets the store's clock forward, and resolves to a way to read it. That clock never steps back, so this writes its
 * record as if Redis's own had been put back from `time`.
 */
export async function setStoreClock({ port }: { port: number }, time: number): Promise<() => number> {
  const redis = new Redis(port, '127.0.0.1');
  const record = Buffer.alloc(17, 1);
  record.writeDoubleLE(Date.now(), 1);
  record.writeDoubleLE(time, 9);
  const setAt = performance.now();
  await redis.set('weir:#clock', record).finally(() => redis.disconnect());
  return () => time + (performance.now() - setAt) * SLEW;
}
