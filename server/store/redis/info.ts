// What a Redis says of itself. Nothing here loads the driver, so a node with no Redis can import it.
import type { Cluster, Redis } from 'ioredis';

/** The fields of the reply to INFO. */
export type Info = Readonly<Record<string, string | undefined>>;

export function parseInfo(text: string): Info {
  return Object.fromEntries([...text.matchAll(/^(\w+):(.*)$/gm)].map(([, name, value]) => [name, value]));
}

export function primariesOf(redis: Redis | Cluster): Redis[] {
  return 'nodes' in redis ? redis.nodes('master') : [redis];
}
