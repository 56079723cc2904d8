// What a Redis says of itself. Nothing here loads the driver, so a node with no Redis can import it.
import type { Redis } from 'ioredis';
import type { Connection } from './connection.js';

/** The fields of the reply to INFO. */
export type Info = Readonly<Record<string, string | undefined>>;

export function parseInfo(text: string): Info {
  return Object.fromEntries([...text.matchAll(/^(\w+):(.*)$/gm)].map(([, name, value]) => [name, value]));
}

export function primariesOf(redis: Connection): Redis[] {
  return 'nodes' in redis ? redis.nodes('master') : [redis];
}
