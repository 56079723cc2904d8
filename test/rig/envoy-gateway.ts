// The container that Envoy Gateway makes for its rate limit service.
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Authority } from './certificates.js';

/** The one name in the service's certificate. */
export const SERVICE_NAME = '*.envoy-gateway-system';

/** Fills a folder as the Secret `envoy-rate-limit` fills /certs. */
export function writeCerts(folder: string, authority: Authority): string {
  const { cert, key } = authority.issue(`DNS:${SERVICE_NAME}`);
  for (const [name, file] of Object.entries({ 'tls.crt': cert, 'tls.key': key, 'ca.crt': authority.ca }))
    copyFileSync(file, join(folder, name));
  return folder;
}

interface Places {
  /** In place of /certs. */
  certs: string;
  /** In place of envoy-gateway:18001. */
  xds: string;
  redis: string;
  /** A loopback address, in place of the pod's wildcard. */
  ip: string;
}

/** Each variable that Envoy Gateway sets by default, and two that keep the ports on loopback. */
export function gatewayVariables({ certs, xds, redis, ip }: Places): Record<string, string> {
  return {
    RUNTIME_ROOT: '/data',
    RUNTIME_SUBDIRECTORY: 'ratelimit',
    RUNTIME_IGNOREDOTFILES: 'true',
    RUNTIME_WATCH_ROOT: 'false',
    LOG_LEVEL: 'info',
    USE_STATSD: 'false',
    CONFIG_TYPE: 'GRPC_XDS_SOTW',
    CONFIG_GRPC_XDS_SERVER_URL: xds,
    CONFIG_GRPC_XDS_NODE_ID: 'envoy-ratelimit',
    GRPC_SERVER_USE_TLS: 'true',
    GRPC_SERVER_TLS_CERT: `${certs}/tls.crt`,
    GRPC_SERVER_TLS_KEY: `${certs}/tls.key`,
    GRPC_SERVER_TLS_CA_CERT: `${certs}/ca.crt`,
    CONFIG_GRPC_XDS_SERVER_USE_TLS: 'true',
    CONFIG_GRPC_XDS_CLIENT_TLS_CERT: `${certs}/tls.crt`,
    CONFIG_GRPC_XDS_CLIENT_TLS_KEY: `${certs}/tls.key`,
    CONFIG_GRPC_XDS_SERVER_TLS_CACERT: `${certs}/ca.crt`,
    FORCE_START_WITHOUT_INITIAL_CONFIG: 'true',
    REDIS_SOCKET_TYPE: 'tcp',
    REDIS_URL: redis,
    USE_PROMETHEUS: 'true',
    PROMETHEUS_ADDR: `${ip}:19001`,
    PROMETHEUS_MAPPER_YAML: '/etc/statsd-exporter/conf.yaml',
    HOST: ip,
    GRPC_HOST: ip,
  };
}
