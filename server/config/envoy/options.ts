import { quote } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';

export const ENVOY_READY = ['config', 'domain', 'always'] as const;
export type EnvoyReady = (typeof ENVOY_READY)[number];

export interface EnvoyOptions {
  /** A folder of envoyproxy/ratelimit config files, which is watched. */
  envoyConfig?: string | undefined;
  /** HOST:PORT of an xDS server that sends the config, in place of a folder. */
  envoyXds?: string | undefined;
  /** The node id by which that server picks the config. Default: `default`. */
  envoyXdsNode?: string | undefined;
  /** The node's metadata, as `NAME=VALUE,...`. */
  envoyXdsMetadata?: string | undefined;
  /** Headers for that server, as `NAME:VALUE,...`. */
  envoyXdsHeaders?: string | undefined;
  /** TLS to that server. Any of the next four turns it on too. */
  envoyXdsTls?: boolean | undefined;
  /** PEM files, read again when they change. */
  envoyXdsCa?: string | undefined;
  envoyXdsCert?: string | undefined;
  envoyXdsKey?: string | undefined;
  /** The name in that server's certificate. Default: its host. */
  envoyXdsServerName?: string | undefined;
  /** What a node with an Envoy config needs to be ready: a `config`, which is the default, a `domain` in it, or nothing. */
  envoyReady?: EnvoyReady | undefined;
  /** Several files may add descriptors to one domain. */
  envoyMerge?: boolean | undefined;
  /** `unit: month` follows the calendar, in UTC. */
  envoyCalendarMonth?: boolean | undefined;
  /** The overall code is always OK. */
  envoyShadow?: boolean | undefined;
  /** Every descriptor is in quota mode. */
  envoyQuota?: boolean | undefined;
  /** Answers carry headers for the limit, the remainder and the reset. */
  envoyHeaders?: boolean | undefined;
  /** Their three names, joined by commas. */
  envoyHeaderNames?: string | undefined;
  /** Answers carry dynamic metadata. */
  envoyMetadata?: boolean | undefined;
  /** Refused requests of the plain cost 1 are charged too. */
  envoyChargeRefused?: boolean | undefined;
}

/** Envoy waits 20 ms. If Redis hangs, the rest goes on asking other nodes for the key's usage and its owner's verdict. */
export const ENVOY_REDIS_TIMEOUT_MS = 8;

export const HEADER_NAMES = 'RateLimit-Limit,RateLimit-Remaining,RateLimit-Reset';

export function servesEnvoy({ envoyConfig, envoyXds }: EnvoyOptions): boolean {
  return Boolean(envoyConfig || envoyXds);
}

export function envoyReadyOf(options: EnvoyOptions): EnvoyReady {
  const { envoyReady = 'config' } = options;
  if (!ENVOY_READY.includes(envoyReady))
    throw invalid(`--envoy-ready must be ${ENVOY_READY.join(' or ')}, not ${quote(envoyReady)}`);
  return servesEnvoy(options) ? envoyReady : 'always';
}

export interface EnvoyModes {
  readonly shadow: boolean;
  readonly quota: boolean;
  readonly headers: readonly string[] | undefined;
  readonly metadata: boolean;
  readonly chargeRefused: boolean;
}

export function envoyModesOf(options: EnvoyOptions): EnvoyModes {
  const names = (options.envoyHeaderNames || HEADER_NAMES).split(',').map((name) => name.trim());
  if (names.length !== 3 || !names.every((name) => /^[\w.-]+$/.test(name))) {
    throw invalid(`--envoy-header-names takes three names, as in ${HEADER_NAMES}, not ${quote(names.join())}`);
  }
  return {
    shadow: options.envoyShadow ?? false,
    quota: options.envoyQuota ?? false,
    headers: options.envoyHeaders ? names : undefined,
    metadata: options.envoyMetadata ?? false,
    chargeRefused: options.envoyChargeRefused ?? false,
  };
}
