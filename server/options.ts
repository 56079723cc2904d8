import type { Logger } from 'pino';
import { quote } from '../core/error.js';
import { checkAmount, invalid, MAX_WAIT_MS } from '../core/input.js';
import type { RulesDocument } from '../core/rules/rules.js';
import { DEFAULT_PORT } from '../core/text/host-port.js';
import { type AccessOptions, commaList, type Security, securityOf } from './access/settings.js';
import {
  ENVOY_REDIS_TIMEOUT_MS,
  type EnvoyModes,
  type EnvoyOptions,
  type EnvoyReady,
  envoyModesOf,
  envoyReadyOf,
  servesEnvoy,
} from './config/envoy/options.js';
import { type XdsSettings, xdsSettingsOf } from './envoy/xds/settings.js';
import { LONGEST_RETENTION_MS, MINUTE_MS } from './history/records.js';
import { DEFAULT_MAX_KEYS, keysThatFit } from './store/memory.js';
import { type Address, isWildcard, parseAddress } from './support/address.js';
import { defaultLog } from './support/log.js';

export interface NodeOptions extends AccessOptions, EnvoyOptions {
  /** A rules file or a folder of them, which is watched, or rules in its shape. A node of a cluster may leave this to the others. */
  rules?: string | RulesDocument | undefined;
  /** Where a node with no etcd keeps edits, breakers, bans and its counters. Default: in memory, so they end with the node. */
  state?: string | undefined;
  /** The gRPC address. Default 127.0.0.1:50051; port 0 picks a free one. */
  listen?: string | undefined;
  /** The address for probes and metrics. Default: none. */
  http?: string | undefined;
  /** The HTTP port speaks no TLS, even if the gRPC port does. */
  plainHttp?: boolean | undefined;
  /** A further port, with the metrics alone. It has no TLS and needs no token. */
  metricsPort?: { address: string; path: string } | undefined;
  /** Where other nodes reach this one. Default: `listen`. */
  advertise?: string | undefined;
  /** A `redis`, `redis+sentinel` or `redis+cluster` URL, or the same with `rediss`. Default: counters in this node's memory. */
  redis?: string | undefined;
  /** Uses a Redis that may evict counters, and reports its evictions. Default: the node does not start on one. */
  allowEviction?: boolean | undefined;
  /** Joins nodes that count in another Redis, so that a running cluster can move. Default: the node does not start. */
  allowRedisMove?: boolean | undefined;
  /** etcd URLs, as a list or joined by commas. Default: a cluster of this node alone. */
  etcd?: string | readonly string[] | undefined;
  /** Leads every name in Redis and etcd. Default weir. */
  namespace?: string | undefined;
  /** How long to wait for Redis or another node. Default 100, but 8 for Redis with an Envoy config. Keep twice it below the clients' deadline. */
  storeTimeoutMs?: number | undefined;
  /** The most counters kept in memory. Default 2,000,000. */
  maxKeys?: number | undefined;
  /** How long `close` waits for clients to move and calls to finish. Default 5000. */
  drainMs?: number | undefined;
  /** How long a unary caller keeps a connection before it is asked to open another. Default 300,000. */
  connectionAgeMs?: number | undefined;
  /** How long history is kept: from a minute to 31 days, which is the default. 0 turns it off. */
  historyMs?: number | undefined;
  /** Default: warnings and errors, as JSON on standard error. */
  log?: Logger | undefined;
}

export interface Settings extends Security {
  readonly rules: string | RulesDocument | undefined;
  readonly state: string | undefined;
  readonly envoyModes: EnvoyModes;
  readonly envoyReady: EnvoyReady;
  readonly xds: XdsSettings | undefined;
  readonly listen: Address;
  readonly http: Address | undefined;
  readonly plainHttp: boolean;
  readonly metricsPort: (Address & { readonly path: string }) | undefined;
  readonly advertise: Address | undefined;
  readonly redis: string | undefined;
  readonly allowEviction: boolean;
  readonly allowRedisMove: boolean;
  readonly etcd: readonly string[];
  readonly namespace: string;
  /** The wait for another node, and the measure of overload. */
  readonly storeTimeoutMs: number;
  readonly redisTimeoutMs: number;
  readonly maxKeys: number;
  readonly drainMs: number;
  readonly connectionAgeMs: number;
  readonly historyMs: number;
  readonly log: Logger;
}

export function settingsOf(options: NodeOptions): Settings {
  const {
    rules,
    redis,
    metricsPort,
    namespace = 'weir',
    storeTimeoutMs = 100,
    maxKeys = Math.min(DEFAULT_MAX_KEYS, keysThatFit()),
    drainMs = 5000,
    connectionAgeMs = 300_000,
    historyMs = LONGEST_RETENTION_MS,
  } = options;
  const listen = parseAddress(options.listen ?? `127.0.0.1:${DEFAULT_PORT}`, '--listen');
  const http = options.http ? parseAddress(options.http, '--http') : undefined;
  const advertise = options.advertise ? parseAddress(options.advertise, '--advertise') : undefined;
  const etcd = commaList(options.etcd);
  if (etcd.length > 0 && !redis) throw invalid('--etcd needs --redis: without it, each node would count on its own');
  if (etcd.length > 0 && options.state)
    throw invalid('--state is for a node with no --etcd; a cluster keeps its state there');
  if (etcd.length > 0 && isWildcard(advertise ?? listen)) {
    throw invalid('other nodes cannot reach a wildcard address; give --advertise HOST:PORT');
  }
  const xds = xdsSettingsOf(options);
  if (rules === undefined && !servesEnvoy(options) && etcd.length === 0) {
    throw invalid('a node needs rules: give --rules FILE, --envoy-config DIR or --envoy-xds HOST:PORT');
  }
  if (!/^[\w.-]{1,64}$/.test(namespace)) {
    throw invalid(`--namespace takes up to 64 letters, digits and _ . -, not ${quote(namespace)}`);
  }
  checkAmount(storeTimeoutMs, '--store-timeout', MAX_WAIT_MS);
  checkAmount(drainMs, '--drain', MAX_WAIT_MS);
  checkAmount(connectionAgeMs, '--connection-age', MAX_WAIT_MS);
  const retains = Number.isFinite(historyMs) && historyMs >= MINUTE_MS && historyMs <= LONGEST_RETENTION_MS;
  if (historyMs !== 0 && !retains) throw invalid('--history must be from 1m to 31d, or off');
  // A Map holds 2^24 entries.
  if (!(Number.isInteger(maxKeys) && maxKeys >= 1 && maxKeys <= 16_000_000)) {
    throw invalid(`--max-keys must be a whole number from 1 to 16000000, not ${quote(maxKeys)}`);
  }
  if (maxKeys > keysThatFit())
    throw invalid(`this heap has room for --max-keys ${keysThatFit()}; raise it with Node's --max-old-space-size`);
  const log = options.log ?? defaultLog();
  return {
    ...securityOf(options, http ? [listen, http] : [listen], redis, etcd),
    rules,
    state: options.state || undefined,
    envoyModes: envoyModesOf(options),
    envoyReady: envoyReadyOf(options),
    xds,
    listen,
    http,
    plainHttp: options.plainHttp === true,
    metricsPort: metricsPort && { ...parseAddress(metricsPort.address, 'the metrics port'), path: metricsPort.path },
    advertise,
    redis: redis || undefined,
    allowEviction: options.allowEviction === true,
    allowRedisMove: options.allowRedisMove === true,
    etcd,
    namespace,
    storeTimeoutMs,
    redisTimeoutMs: servesEnvoy(options) ? (options.storeTimeoutMs ?? ENVOY_REDIS_TIMEOUT_MS) : storeTimeoutMs,
    maxKeys,
    drainMs,
    connectionAgeMs,
    historyMs,
    log,
  };
}
