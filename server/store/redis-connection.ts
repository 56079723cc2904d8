import { Redis, type RedisOptions } from 'ioredis';
import { invalid } from '../../core/input.js';

/** The defaults would queue calls through an outage and send them again after it, charging twice. */
const NO_REPLAY = {
  enableOfflineQueue: false,
  maxRetriesPerRequest: 0,
  autoResendUnfulfilledCommands: false,
  lazyConnect: true,
  connectTimeout: 2000,
  retryStrategy: (attempt: number): number => Math.min(50 * attempt, 500),
  // After a failover the old primary is a replica; the same address may now lead to the new one.
  reconnectOnError: (error: Error): boolean => error.message.includes('READONLY'),
} satisfies RedisOptions;

export function openRedis(url: string): Redis {
  if (!/^rediss?:\/\//.test(url) || !URL.canParse(url)) {
    throw invalid('the Redis URL must look like redis://HOST:PORT or rediss://HOST:PORT');
  }
  return new Redis(url, NO_REPLAY);
}
