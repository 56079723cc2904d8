import { quote } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';

export interface EnvoyOptions {
  /** A folder of envoyproxy/ratelimit config files, which is watched. */
  envoyConfig?: string | undefined;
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
