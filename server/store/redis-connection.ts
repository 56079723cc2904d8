import type { ConnectionOptions } from 'node:tls';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { invalid } from '../../core/input.js';
import { parseAddress } from '../address.js';

export type Connection = Redis | Cluster;

const FORMS =
  'redis://HOST:PORT, redis+sentinel://HOST:PORT,.../NAME or redis+cluster://HOST:PORT,... (rediss for TLS), ' +
  'with any password percent-encoded';

const backOff = (attempt: number): number => Math.min(50 * attempt, 500);

/** The defaults would queue calls through an outage and send them again after it, charging twice. */
const NO_REPLAY = {
  maxRetriesPerRequest: 0,
  autoResendUnfulfilledCommands: false,
  connectTimeout: 2000,
  // A hung primary never answers a polite goodbye, and the move to its successor waits for that.
  disconnectTimeout: 100,
} satisfies RedisOptions;

const ONE_PRIMARY = {
  ...NO_REPLAY,
  enableOfflineQueue: false,
  lazyConnect: true,
  retryStrategy: backOff,
  // After a failover the old primary is a replica; the same address may now lead to the new one.
  reconnectOnError: (error: Error): boolean => error.message.includes('READONLY'),
} satisfies RedisOptions;

/** Follows redirections, which ran nothing. Any other failure is the caller's to handle, at once. */
class ImpatientCluster extends Cluster {
  override handleError(...[error, ttl, handlers]: Parameters<Cluster['handleError']>): void {
    if (/^(MOVED|ASK) /.test(error.message)) super.handleError(error, ttl, handlers);
    else handlers.defaults();
  }
}

/** `tls` adds to the defaults of a `rediss` URL. No error repeats the URL, which may hold a password. */
export function openRedis(text: string, tls: ConnectionOptions = {}): Connection {
  // A URL has room for one host only.
  const [, scheme, kind, login = '', hosts = '', rest = ''] =
    /^(rediss?)(?:\+(sentinel|cluster))?:\/\/([^/?#]*@)?([^/?#]+)(.*)$/i.exec(text.trim()) ?? [];
  const bad = invalid(`the Redis URL must look like ${FORMS}`);
  const secure = scheme?.toLowerCase() === 'rediss' ? { tls } : {};
  const addresses = hosts.split(',');
  if (scheme === undefined || !addresses.every((host) => /^([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?$/i.test(host)))
    throw bad;
  if (!/^([^%]|%[\da-f]{2})*$/i.test(login) || (kind === undefined && addresses.length > 1)) throw bad;
  // The parser's own error holds the URL. An @ in the path is the end of a password with a slash in it.
  if (/^[^?]*@/.test(rest) || !URL.canParse(`redis://${login}${addresses[0]}${rest}`)) throw bad;
  if (kind === undefined) return new Redis(`redis://${login}${hosts}${rest}`, { ...ONE_PRIMARY, ...secure });

  const url = new URL(`redis://${login}host${rest}`);
  const user = { username: decodeURIComponent(url.username), password: decodeURIComponent(url.password) };
  const seeds = (port: number): { host: string; port: number }[] =>
    addresses.map((host) => parseAddress(host, 'a Redis address', port));
  if (kind.toLowerCase() === 'cluster') {
    return new ImpatientCluster(seeds(6379), {
      enableOfflineQueue: false,
      lazyConnect: true,
      clusterRetryStrategy: backOff,
      slotsRefreshInterval: 1000,
      slotsRefreshTimeout: 500,
      redisOptions: { ...NO_REPLAY, ...user, ...secure, lazyConnect: false },
    });
  }
  const [, name, db = '0'] = url.pathname.split('/');
  if (!name || !/^\d*$/.test(db)) throw bad;
  return new Redis({
    ...ONE_PRIMARY,
    ...user,
    ...secure,
    name,
    db: Number(db),
    sentinels: seeds(26_379),
    sentinelUsername: url.searchParams.get('sentinelUsername') ?? undefined,
    sentinelPassword: url.searchParams.get('sentinelPassword') ?? undefined,
    sentinelTLS: secure.tls,
    enableTLSForSentinelMode: secure.tls !== undefined,
    failoverDetector: true,
    sentinelRetryStrategy: backOff,
    sentinelReconnectStrategy: () => 1000,
    sentinelCommandTimeout: 500,
  });
}
