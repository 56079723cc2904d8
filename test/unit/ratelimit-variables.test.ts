import { expect, test } from 'vitest';
import { flagsOf } from '../../server/cli/ratelimit/settings.js';
import { settingsOf } from '../../server/options.js';

const flags = (env = {}, own = {}) => flagsOf({ REDIS_URL: 'redis:6379', ...env }, own).flags;
const XDS = { CONFIG_TYPE: 'GRPC_XDS_SOTW' };

test("the defaults are that service's", () => {
  expect(flags()).toMatchObject({
    listen: expect.stringMatching(/^(0\.0\.0\.0|\[::\]):8081$/),
    http: expect.stringMatching(/^(0\.0\.0\.0|\[::\]):8080$/),
    envoyConfig: '/srv/runtime_data/current/config',
    metricsPort: undefined,
    logLevel: 'warn',
  });
  expect(flags({ USE_PROMETHEUS: 'true' }).metricsPort.address).toMatch(/^(0\.0\.0\.0|\[::\]):9090$/);
  expect(settingsOf(flags(XDS))).toMatchObject({
    xds: { address: 'localhost:18000', nodeId: 'default', tls: undefined },
    redisTimeoutMs: 8,
  });
});

test.each([
  [{ RUNTIME_ROOT: '/data', RUNTIME_SUBDIRECTORY: 'rl' }, { envoyConfig: '/data/rl/config' }],
  [
    { HOST: '::', PORT: '1', GRPC_HOST: '10.0.0.1', GRPC_PORT: '2' },
    { http: '[::]:1', listen: '10.0.0.1:2' },
  ],
  [
    { SHADOW_MODE: 'T', QUOTA_MODE: '0', LOG_LEVEL: 'WARNING' },
    { envoyShadow: true, envoyQuota: false, logLevel: 'warn' },
  ],
  [
    { REDIS_TIMEOUT: '.5s', GRPC_MAX_CONNECTION_AGE: '1h30m' },
    { storeTimeout: 500, connectionAge: 5_400_000 },
  ],
  [{ STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT: 'false' }, { envoyChargeRefused: true }],
  [{ CACHE_KEY_PREFIX: 'eg:rl:' }, { namespace: 'eg.rl' }],
  [{ LIMIT_RESET_HEADER: 'X-Reset' }, { envoyHeaderNames: 'RateLimit-Limit,RateLimit-Remaining,X-Reset' }],
  [
    { REDIS_TLS: 'true', REDIS_TLS_CACERT: '/ca' },
    { redis: 'rediss://redis:6379', redisCa: '/ca' },
  ],
  [{ REDIS_AUTH: 'p@ss/1' }, { redis: 'redis://:p%40ss%2F1@redis:6379' }],
  [{ REDIS_URL: 'redis://u:p@a:1/2' }, { redis: 'redis://u:p@a:1/2' }],
  [{ REDIS_TYPE: 'CLUSTER', REDIS_URL: 'a:1,b:2', REDIS_AUTH: 'u:p:q' }, { redis: 'redis+cluster://u:p%3Aq@a:1,b:2' }],
  [
    { REDIS_TYPE: 'sentinel', REDIS_URL: 'main,a:1,b:2', REDIS_SENTINEL_AUTH: 's&t' },
    { redis: 'redis+sentinel://a:1,b:2/main?sentinelPassword=s%26t' },
  ],
])('%o is %o', (env, expected) => {
  expect(flags(env)).toMatchObject(expected);
});

test.each([
  { BACKEND_TYPE: 'memcache' },
  { REDIS_PERSECOND: 'true' },
  { REDIS_SOCKET_TYPE: 'unix' },
  { REDIS_URL: '/run/redis.sock' },
  { REDIS_URL: 'a:1,b:2' },
  { REDIS_URL: '' },
  { REDIS_TYPE: 'sentinel' },
  { REDIS_TLS_SKIP_HOSTNAME_VERIFICATION: 'true' },
  { GRPC_UDS: '/run/grpc.sock' },
  { GRPC_CLIENT_TLS_SAN: 'envoy' },
  { GRPC_SERVER_USE_TLS: 'true' },
  { CONFIG_TYPE: 'GRPC_XDS_DELTA' },
  { SHADOW_MODE: 'maybe' },
  { REDIS_TIMEOUT: '5' },
  { GRPC_PORT: 'tcp://10.0.0.1:8081' },
  { PROMETHEUS_ADDR: '9090', USE_PROMETHEUS: 'true' },
])('%o is an error that names the variable', (env) => {
  expect(() => flags(env)).toThrow(Object.keys(env)[0]);
});

test('tracing and statsd are warned of', () => {
  const { warnings } = flagsOf({ REDIS_URL: 'a:1', TRACING_ENABLED: 'true', USE_STATSD: 'false' }, {});
  expect(warnings).toEqual(['TRACING_ENABLED has no effect: a node exports no traces']);
});

test("Weir's own settings win, but turn no TLS off by the way", () => {
  const env = {
    ...{ ...XDS, CONFIG_GRPC_XDS_SERVER_USE_TLS: 'true', REDIS_TIMEOUT: '1s' },
    ...{ GRPC_SERVER_USE_TLS: 'true', GRPC_SERVER_TLS_CERT: '/cert', GRPC_CLIENT_TLS_CACERT: '/ca' },
  };
  expect(flags(env, { storeTimeout: 5, envoyXds: 'a:1', tlsClientCa: '' })).toMatchObject({
    storeTimeout: 5,
    envoyXds: 'a:1',
    envoyXdsTls: true,
    tlsClientCa: '/ca',
  });
  expect(() => settingsOf(flags({}, { adminToken: '' }))).toThrow('--admin-token is empty');
  expect(() => settingsOf(flags({}, { etcd: 'http://a:1', advertise: 'b:1' }))).toThrow('needs --admin-token');
});

test.each([
  [{ envoyXds: 'a:1', envoyConfig: 'limits' }, 'not both'],
  [{ envoyConfig: 'limits', envoyXdsCa: 'ca.pem' }, 'need --envoy-xds'],
  [{ envoyXds: 'a' }, '--envoy-xds must be HOST:PORT'],
  [{ envoyXds: 'a:1', envoyXdsCert: 'cert.pem' }, 'go together'],
  [{ envoyXds: 'a:1', envoyXdsHeaders: 'secret' }, /^--envoy-xds-headers takes NAME:VALUE,... in ASCII$/],
  [{ envoyXds: 'a:1', envoyXdsMetadata: 'a:b' }, 'NAME=VALUE'],
])('%o is refused', (options, message) => {
  expect(() => settingsOf(options)).toThrow(message);
});
