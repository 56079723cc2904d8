import type { Redis } from 'ioredis';

/** Every command that Redis has run, those inside scripts included. */
export async function redisCommands(redis: Redis): Promise<number> {
  return Number(/total_commands_processed:(\d+)/.exec(await redis.info('stats'))![1]);
}
