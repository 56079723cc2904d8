// Turns the variables of envoyproxy/ratelimit into the flags of `weir serve`.
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { invalid } from '../../../core/input.js';
import { HEADER_NAMES } from '../../config/envoy/options.js';
import { formatAddress } from '../../support/address.js';
import type { Flags } from '../serve.js';
import { redisUrlOf } from './redis-url.js';
import { Variables } from './variables.js';

type Some = { [name in keyof Flags]?: Flags[name] | undefined };
type Names = { readonly [name in keyof Flags]?: string };

const SWITCHES: Names = {
  envoyMerge: 'MERGE_DOMAIN_CONFIG',
  envoyCalendarMonth: 'USE_CALENDAR_MONTH_RATE_LIMIT',
  envoyShadow: 'SHADOW_MODE',
  envoyQuota: 'QUOTA_MODE',
  envoyHeaders: 'LIMIT_RESPONSE_HEADERS_ENABLED',
  envoyMetadata: 'RESPONSE_DYNAMIC_METADATA',
};
const DURATIONS: Names = { storeTimeout: 'REDIS_TIMEOUT', connectionAge: 'GRPC_MAX_CONNECTION_AGE' };
// Envoy Gateway also sets GRPC_SERVER_TLS_CA_CERT, which that service does not read.
const GRPC_TLS: Names = {
  tlsCert: 'GRPC_SERVER_TLS_CERT',
  tlsKey: 'GRPC_SERVER_TLS_KEY',
  tlsClientCa: 'GRPC_CLIENT_TLS_CACERT',
};
const REDIS_TLS: Names = {
  redisCa: 'REDIS_TLS_CACERT',
  redisCert: 'REDIS_TLS_CLIENT_CERT',
  redisKey: 'REDIS_TLS_CLIENT_KEY',
};
const XDS: Names = {
  envoyXds: 'CONFIG_GRPC_XDS_SERVER_URL',
  envoyXdsNode: 'CONFIG_GRPC_XDS_NODE_ID',
  envoyXdsMetadata: 'CONFIG_GRPC_XDS_NODE_METADATA',
  envoyXdsHeaders: 'CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS',
};
const XDS_TLS: Names = {
  envoyXdsCa: 'CONFIG_GRPC_XDS_SERVER_TLS_CACERT',
  envoyXdsCert: 'CONFIG_GRPC_XDS_CLIENT_TLS_CERT',
  envoyXdsKey: 'CONFIG_GRPC_XDS_CLIENT_TLS_KEY',
  envoyXdsServerName: 'CONFIG_GRPC_XDS_SERVER_TLS_SAN',
};

/** The variable behind each flag, for messages. */
export const VARIABLE_OF: Names = {
  ...{ ...SWITCHES, ...DURATIONS, ...GRPC_TLS, ...REDIS_TLS, ...XDS, ...XDS_TLS },
  ...{ listen: 'GRPC_HOST', http: 'HOST', redis: 'REDIS_URL', namespace: 'CACHE_KEY_PREFIX' },
  envoyHeaderNames: 'LIMIT_*_HEADER',
};

const HEADER_VARIABLES: readonly string[] = ['LIMIT_LIMIT_HEADER', 'LIMIT_REMAINING_HEADER', 'LIMIT_RESET_HEADER'];
const LOG_LEVELS: Record<string, string> = {
  ...{ warn: 'warn', warning: 'warn', trace: 'debug', debug: 'debug', info: 'info' },
  ...{ error: 'error', fatal: 'error', panic: 'error' },
};

/** Switches that change no answer, so a node can start without what they ask for. */
const NOT_PROVIDED: Record<string, string> = {
  USE_STATSD: 'Weir sends nothing to statsd; set USE_PROMETHEUS',
  USE_DOG_STATSD: 'Weir sends nothing to statsd; set USE_PROMETHEUS',
  TRACING_ENABLED: 'a node exports no traces',
  REDIS_HEALTH_CHECK_ACTIVE_CONNECTION: 'a node stays ready without Redis, since it then counts in memory',
};

/** Going on without these would count elsewhere, or trust others, than the operator meant. */
function refuseUnsupported(variables: Variables): void {
  const refuse = (name: string, read: 'text' | 'flag', why: string): void => {
    if (variables[read](name)) throw invalid(`${name} is not supported: ${why}`);
  };
  variables.choice('BACKEND_TYPE', ['redis']);
  refuse('REDIS_PERSECOND', 'flag', 'Weir counts in one Redis');
  refuse('REDIS_TLS_SKIP_HOSTNAME_VERIFICATION', 'flag', 'the certificate must be for the host in REDIS_URL');
  refuse('GRPC_UDS', 'text', 'Weir listens on TCP only');
  refuse('GRPC_CLIENT_TLS_SAN', 'text', 'Weir admits every certificate that GRPC_CLIENT_TLS_CACERT signed');
}

function read(variables: Variables, names: Names, as: 'text' | 'flag' | 'duration' = 'text'): Some {
  return Object.fromEntries(Object.entries(names).map(([flag, name]) => [flag, variables[as](name)]));
}

/** In Go, 0.0.0.0 listens on IPv6 too, and the probes of an IPv6 cluster rely on that. */
function listenAddress(host: string | undefined, port: number): string {
  if (host && host !== '0.0.0.0') return formatAddress({ host: host.replace(/^\[(.*)\]$/, '$1'), port });
  const ipv6 = Object.values(networkInterfaces()).some((each) => each?.some(({ family }) => family === 'IPv6'));
  return formatAddress({ host: ipv6 ? '::' : '0.0.0.0', port });
}

function metricsOf(variables: Variables): Some['metricsPort'] {
  if (!variables.flag('USE_PROMETHEUS') || variables.flag('DISABLE_STATS')) return undefined;
  const [, host, port] = /^(.*):(\d+)$/.exec(variables.text('PROMETHEUS_ADDR') ?? ':9090') ?? [];
  if (port === undefined || Number(port) > 65_535) throw invalid('PROMETHEUS_ADDR must be HOST:PORT or :PORT');
  const path = variables.text('PROMETHEUS_PATH') ?? '/metrics';
  if (!path.startsWith('/')) throw invalid('PROMETHEUS_PATH must start with a slash');
  return { address: listenAddress(host, Number(port)), path };
}

function configOf(variables: Variables, own: Some): Some {
  if (variables.choice('CONFIG_TYPE', ['FILE', 'GRPC_XDS_SOTW']) === 'FILE' && !own.envoyXds) {
    const root = variables.text('RUNTIME_ROOT') ?? '/srv/runtime_data/current';
    const folder = variables.text('RUNTIME_APPDIRECTORY') ?? 'config';
    return { envoyConfig: join(root, variables.text('RUNTIME_SUBDIRECTORY') ?? '', folder) };
  }
  const xds = read(variables, XDS);
  const tls = variables.flag('CONFIG_GRPC_XDS_SERVER_USE_TLS') && { envoyXdsTls: true, ...read(variables, XDS_TLS) };
  return { ...xds, envoyXds: xds.envoyXds ?? 'localhost:18000', ...tls };
}

function grpcTlsOf(variables: Variables): Some {
  if (!variables.flag('GRPC_SERVER_USE_TLS')) return {};
  const files = read(variables, GRPC_TLS);
  if (!files.tlsCert) throw invalid('GRPC_SERVER_USE_TLS needs GRPC_SERVER_TLS_CERT and GRPC_SERVER_TLS_KEY');
  return files;
}

function readinessOf(variables: Variables): Some['envoyReady'] {
  if (variables.flag('HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED')) return 'domain';
  return variables.flag('FORCE_START_WITHOUT_INITIAL_CONFIG') ? 'always' : 'config';
}

/** `own` holds Weir's flags and WEIR_* variables, which win. Each warning names a variable that has no effect. */
export function flagsOf(env: NodeJS.ProcessEnv, own: Some): { flags: Flags; warnings: string[] } {
  const variables = new Variables(env);
  refuseUnsupported(variables);
  const redis = own.redis || redisUrlOf(variables);
  const defaultHeaders = HEADER_NAMES.split(',');
  const translated: Some = {
    ...(own.envoyConfig ? {} : configOf(variables, own)),
    ...read(variables, SWITCHES, 'flag'),
    ...read(variables, DURATIONS, 'duration'),
    ...grpcTlsOf(variables),
    ...(redis.startsWith('rediss') && read(variables, REDIS_TLS)),
    redis,
    listen: listenAddress(variables.text('GRPC_HOST'), variables.port('GRPC_PORT', 8081)),
    http: listenAddress(variables.text('HOST'), variables.port('PORT', 8080)),
    metricsPort: metricsOf(variables),
    // A namespace has no colon, and Weir puts one after it.
    namespace: variables.text('CACHE_KEY_PREFIX')?.replace(/:$/, '').replaceAll(':', '.'),
    envoyChargeRefused: variables.flag('STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT') === false,
    envoyHeaderNames: HEADER_VARIABLES.map((name, i) => variables.text(name) ?? defaultHeaders[i]).join(),
    envoyReady: readinessOf(variables),
    logLevel: LOG_LEVELS[variables.choice('LOG_LEVEL', Object.keys(LOG_LEVELS))],
    // It would take room in a Redis that was sized for counters alone.
    history: 0,
    plainHttp: true,
    openToClients: true,
  };
  // An empty WEIR_* variable must not undo one of that service's, such as a client authority.
  const winning = Object.entries(own).filter(([name, value]) => value !== '' || !translated[name as keyof Flags]);
  const flags = { ...translated, ...Object.fromEntries(winning) } as Flags;
  const warnings = Object.entries(NOT_PROVIDED)
    .filter(([name]) => variables.flag(name))
    .map(([name, why]) => `${name} has no effect: ${why}`);
  return { flags, warnings };
}
