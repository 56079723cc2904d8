// `weir ratelimit` with config files, as Istio's guide runs that service. test/interop has it with xDS.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { runWeir } from '../rig/cli.js';
import { envoyCaller } from '../rig/envoy.js';
import { cleanUp, freePort, Program, scratchFolder } from '../rig/processes.js';
import { startRedis, WEIR } from '../rig/servers.js';

afterAll(cleanUp);

async function variables(redisPort) {
  const root = scratchFolder();
  mkdirSync(join(root, 'ratelimit/config'), { recursive: true });
  const config = 'domain: shop\ndescriptors: [{ key: PATH, rate_limit: { unit: year, requests_per_unit: 1 } }]';
  writeFileSync(join(root, 'ratelimit/config/config.yaml'), config);
  return {
    ...{ LOG_LEVEL: 'debug', USE_STATSD: 'false', REDIS_SOCKET_TYPE: 'tcp', REDIS_URL: `127.0.0.1:${redisPort}` },
    ...{ RUNTIME_ROOT: root, RUNTIME_SUBDIRECTORY: 'ratelimit', RUNTIME_WATCH_ROOT: 'false' },
    ...{ HOST: '127.0.0.1', PORT: `${await freePort()}`, GRPC_HOST: '127.0.0.1', GRPC_PORT: `${await freePort()}` },
  };
}

test('it reads the folder, logs in to Redis, and opens the admin API only to a token', async () => {
  const redis = await startRedis('--requirepass', 'p@ss/word');
  const token = 'an-admin-token-for-tests';
  const own = { WEIR_STORE_TIMEOUT: '4s', WEIR_ADMIN_TOKEN: token };
  const env = { ...(await variables(redis.port)), REDIS_AUTH: 'p@ss/word', TRACING_ENABLED: 'true', ...own };
  const node = await new Program(process.execPath, [WEIR, 'ratelimit'], /Weir is listening/, env).start();
  const address = `127.0.0.1:${env.GRPC_PORT}`;
  const envoy = envoyCaller(address, `127.0.0.1:${env.PORT}`);
  const request = { domain: 'shop', descriptors: [{ entries: [{ key: 'PATH', value: '/cart' }] }] };
  expect([(await envoy.grpc(request)).overallCode, (await envoy.json(request)).status]).toEqual(['OK', 429]);
  envoy.close();
  expect((await runWeir(['status', '--address', address])).output).toContain('needs a bearer token');
  expect((await runWeir(['status', '--address', address], { WEIR_TOKEN: token })).output).toContain('Healthy.');
  expect(node.output).toContain('TRACING_ENABLED has no effect');
  expect(node.output).not.toContain('p@ss');
});

test.each([
  ['serve', 'SIGINT'],
  ['ratelimit', 'SIGTERM'],
])('weir %s stops cleanly on a %s that comes while it waits for xDS', async (command, signal) => {
  const env = {
    ...(await variables(await freePort())),
    WEIR_ENVOY_XDS: `127.0.0.1:${await freePort()}`,
    WEIR_LISTEN: '127.0.0.1:0',
    WEIR_STATE: join(scratchFolder(), 'state'),
  };
  const node = await new Program(process.execPath, [WEIR, command], /no stream from the xDS server/, env).start();
  // With no handler there would be no exit code, and as PID 1 no exit.
  expect(await node.stop(signal)).toBe(0);
});

test.each([
  [{ CACHE_KEY_PREFIX: 'a b' }, 'CACHE_KEY_PREFIX takes up to 64'],
  [{ WEIR_NAMESPACE: 'a b' }, 'WEIR_NAMESPACE takes up to 64'],
  [
    { GRPC_SERVER_USE_TLS: 'true', GRPC_SERVER_TLS_CERT: 'none.pem', GRPC_SERVER_TLS_KEY: 'none.key' },
    'cannot use GRPC_SERVER_TLS_CERT',
  ],
])('the error for %o names the variable', async (env, message) => {
  const { code, output } = await runWeir(['ratelimit'], { ...(await variables(await freePort())), ...env });
  expect(output).toContain(message);
  expect(code).not.toBe(0);
});
