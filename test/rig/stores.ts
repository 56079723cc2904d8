import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { MemoryStore, type StoreClock } from '../../server/store/memory.js';
import { RedisStore } from '../../server/store/redis/redis.js';

/** A whole hour, so that it starts a fixed window. */
export const START = 1_800_000_000_000;

/** Stands still until it is set. By default counters outlive any test. */
export class ManualStoreClock implements StoreClock {
  /** Milliseconds since `START`. */
  elapsed = 0;

  constructor(readonly graceMs: number = 1e11) {}

  now(): number {
    return START + this.elapsed;
  }
}

export function memoryStore(clock: StoreClock): MemoryStore {
  return new MemoryStore(100_000, clock);
}

export async function redisStore(
  url: string,
  clock?: StoreClock,
  namespace: string = randomUUID(),
): Promise<RedisStore> {
  const store = new RedisStore({ url, namespace, clock, timeoutMs: 30_000, log: pino({ level: 'silent' }) });
  await store.start();
  return store;
}
