import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectionOptions } from 'node:tls';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { invalid } from '../../../core/input.js';
import { parseAddress } from '../../support/address.js';
import { type Info, parseInfo } from './info.js';
import { identityOf, splitNodeKey, withCertificates } from './tls.js';

export type Connection = Redis | Cluster;

const FORMS =
  'redis://HOST:PORT, redis+sentinel://HOST:PORT,.../NAME or redis+cluster://HOST:PORT,... (rediss for TLS), ' +
  'with any password percent-encoded';

const LOADING_MS = 250;

const backOff = (attempt: number): number => Math.min(50 * attempt, 500);

/** The defaults would queue calls through an outage and send them again after it, charging twice. */
const NO_REPLAY = {
  maxRetriesPerRequest: 0,
  autoResendUnfulfilledCommands: false,
  connectTimeout: 2000,
  // A hung primary never confirms a graceful close, and the move to the new primary would wait for that.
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

/** Why a server that answers is not the primary that the URL promises, if it is not. */
function wrongMode({ redis_mode, server_mode, role }: Info): string | undefined {
  const mode = redis_mode ?? server_mode;
  if (mode === 'cluster') return 'this Redis is a node of a Cluster; use a redis+cluster:// URL';
  if (mode === 'sentinel') return 'this Redis is a sentinel; use a redis+sentinel:// URL';
  return role === 'slave' ? 'this Redis is a replica; give the address of its primary' : undefined;
}

/** Resolves to the server's INFO once it has loaded its data, and rejects if nothing may be counted in it. */
async function checkPrimary(redis: Redis): Promise<Info> {
  const { stream, options } = redis;
  // A user who may not run INFO can still count. The node reports the ACL.
  const text = await redis.info().catch((error) => (error.message.startsWith('NOPERM') ? '' : Promise.reject(error)));
  const info = parseInfo(text);
  const fault = wrongMode(info);
  if (fault) throw new Error(fault);
  if (options.db) {
    await redis.select(options.db).catch((error) => {
      throw new Error(`cannot use database ${options.db}: ${error.message}`);
    });
  }
  if (info.loading !== '1') return info;
  await sleep(LOADING_MS, undefined, { ref: false });
  return redis.stream === stream ? checkPrimary(redis) : info;
}

/**
 * Replaces the check that ioredis runs on each new connection, before any command of ours. Its own accepts a server of
 * any mode, and goes on in database 0 when SELECT fails.
 */
function checked(redis: Redis): Redis {
  const _readyCheck = (done: (error: Error | null, info?: Info) => void): void => {
    checkPrimary(redis).then((info) => done(null, info), done);
  };
  return Object.assign(redis, { _readyCheck });
}

/**
 * Replaces the check that ioredis runs once it knows a Cluster's nodes. Its own fails if the node that it picks is still
 * connecting, which all are when the URL names a load balancer, or the nodes go by other names.
 */
function checkedCluster(cluster: Cluster): Cluster {
  const readyCheck = (done: (error: Error | null, failed?: boolean) => void): void => {
    Promise.any(cluster.nodes('master').map((primary) => primary.cluster('INFO'))).then(
      (info) => done(null, info.includes('cluster_state:fail')),
      done,
    );
  };
  Object.assign(cluster, { readyCheck });
  return cluster;
}

/** For a URL of the wrong kind, ioredis says only that it found no usable server. */
function explain(error: Error & { lastNodeError?: Error }): void {
  const cause = error.lastNodeError?.message ?? error.message;
  if (/cluster support disabled|unknown command .cluster/i.test(cause))
    error.message = 'this Redis is not a Cluster; use a redis:// or redis+sentinel:// URL';
  else if (/unknown command .sentinel/i.test(cause))
    error.message = 'this Redis is not a sentinel; use a redis:// or redis+cluster:// URL';
  else if (!error.message.includes(cause)) error.message += ` ${cause}`;
}

/** Follows redirections, which ran nothing. Any other failure is the caller's to handle, at once. */
class ImpatientCluster extends Cluster {
  override handleError(...[error, ttl, handlers]: Parameters<Cluster['handleError']>): void {
    if (/^(MOVED|ASK) /.test(error.message)) super.handleError(error, ttl, handlers);
    else handlers.defaults();
  }
}

/** ioredis gives all sentinels one set of TLS options, though each has its own name, and hides why one failed. */
function withSentinelTls(redis: Redis, tlsFor: (host: string) => object): Redis {
  type Connect = (sentinel: { host: string }, options?: object) => Redis;
  const { connector } = redis as unknown as { connector: { connectToSentinel: Connect } };
  const connect = connector.connectToSentinel.bind(connector);
  let lastNodeError: Error | undefined;
  connector.connectToSentinel = (sentinel, options): Redis => {
    lastNodeError = undefined;
    return connect(sentinel, { ...options, ...tlsFor(sentinel.host) }).on('error', (error) => {
      lastNodeError = error;
    });
  };
  return redis.on('error', (error) => {
    if (error.message.startsWith('All sentinels are unreachable')) Object.assign(error, { lastNodeError });
  });
}

/** ioredis would take anything but a number for database 0. */
function databaseOf(path: readonly string[], url: URL): number {
  const [db = '0', ...more] = new Set([...path, ...url.searchParams.getAll('db')].filter(Boolean));
  if (more.length > 0 || !/^\d{1,9}$/.test(db)) throw invalid("the Redis URL's database must be one whole number");
  return Number(db);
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
  const url = new URL(`redis://${login}host${rest}`);
  const path = url.pathname.split('/').slice(1);
  const name = kind?.toLowerCase() === 'sentinel' ? path.shift() : undefined;
  const db = databaseOf(path, url);
  const urlHosts = addresses.map((address) => parseAddress(address, 'a Redis address', 6379).host);
  const tlsFor = (host: string): { tls?: ConnectionOptions } =>
    secure.tls ? { tls: withCertificates(identityOf(host, urlHosts), tls) } : {};
  if (kind === undefined)
    return checked(new Redis(`redis://${login}${hosts}${rest}`, { ...ONE_PRIMARY, ...tlsFor(urlHosts[0]!) }));

  const user = { username: decodeURIComponent(url.username), password: decodeURIComponent(url.password) };
  const seeds = (port: number): { host: string; port: number }[] =>
    addresses.map((host) => parseAddress(host, 'a Redis address', port));
  if (kind.toLowerCase() === 'cluster') {
    if (db !== 0) throw invalid('a Redis Cluster has database 0 only; take the number out of the URL');
    const withTls = <T extends { host: string }>(node: T): T => ({ ...node, ...tlsFor(node.host) });
    const cluster = new ImpatientCluster(seeds(6379).map(withTls), {
      // Every node that the Cluster names passes through here.
      natMap: (key) => withTls(splitNodeKey(key)),
      enableOfflineQueue: false,
      lazyConnect: true,
      clusterRetryStrategy: backOff,
      slotsRefreshInterval: 1000,
      slotsRefreshTimeout: 500,
      redisOptions: { ...NO_REPLAY, ...user, ...secure, lazyConnect: false },
    });
    return checkedCluster(cluster).on('error', explain);
  }
  if (!name) throw bad;
  const primary = new Redis({
    ...ONE_PRIMARY,
    ...user,
    ...secure,
    name,
    db,
    sentinels: seeds(26_379),
    sentinelUsername: url.searchParams.get('sentinelUsername') ?? undefined,
    sentinelPassword: url.searchParams.get('sentinelPassword') ?? undefined,
    // What this gives for the primary becomes the options of its socket.
    natMap: (key) => {
      const address = splitNodeKey(key);
      return secure.tls ? ({ ...address, ...identityOf(address.host, urlHosts) } as typeof address) : address;
    },
    enableTLSForSentinelMode: secure.tls !== undefined,
    failoverDetector: true,
    sentinelRetryStrategy: backOff,
    sentinelReconnectStrategy: () => 1000,
    sentinelCommandTimeout: 500,
  });
  return checked(withSentinelTls(primary, tlsFor)).on('error', explain);
}
