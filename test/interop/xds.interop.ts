// `weir ratelimit` as Envoy Gateway starts it, against go-control-plane's server and a real Redis.
import { randomInt } from 'node:crypto';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { RateLimitServiceClient } from '../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { requestFromJson, responseToJson } from '../../server/transport/http/envoy-json.js';
import { Credentials } from '../../wire/credentials.js';
import { Authority } from '../rig/certificates.js';
import { runWeir } from '../rig/cli.js';
import { gatewayVariables, SERVICE_NAME, writeCerts } from '../rig/envoy-gateway.js';
import { cleanUp, freePort, Program, scratchFolder } from '../rig/processes.js';
import { metric, spawnNode, startEtcd, startRedis, until, WEIR } from '../rig/servers.js';
import { elapse } from '../rig/time.js';
import { startXds } from './xds-server.js';

const ADMIN_TOKEN = 'an-admin-token-for-tests';
const DOMAIN = 'default/eg/http';
const ROUTE = 'httproute/default/shop/rule/0/match/0/shop_example';
const SUBNET = `127.${randomInt(1, 255)}.${randomInt(1, 255)}`;
const authority = new Authority('gateway');
let hosts = 0;
let redis: Awaited<ReturnType<typeof startRedis>>;
let running = [];

beforeAll(async () => {
  redis = await startRedis();
});
afterEach(async () => {
  await Promise.all(running.map((each) => each.stop()));
  running = [];
});
afterAll(cleanUp);

/** A limit for each value of a header, as Envoy Gateway writes it. A year does not end in the middle of a test. */
function config(requestsPerUnit, unit = 'YEAR', ...more) {
  const descriptors = [{ key: 'rule-0-match-0', rateLimit: { unit, requestsPerUnit } }, ...more];
  return { name: DOMAIN, domain: DOMAIN, descriptors: [{ key: ROUTE, value: ROUTE, descriptors }] };
}

function serve(port, signer = authority, clientCa = signer.ca) {
  const server = startXds(port, signer.issue('DNS:localhost'), clientCa);
  running.push(server);
  return server;
}

async function startReplica(port, extra = {}) {
  const [ip, certs] = [`${SUBNET}.${++hosts}`, writeCerts(scratchFolder(), authority)];
  const variables = gatewayVariables({ certs, ip, xds: `localhost:${port}`, redis: `127.0.0.1:${redis.port}` });
  // A loaded machine may keep Redis from answering in 8 ms.
  const env = { ...variables, WEIR_STORE_TIMEOUT: '4s', ...extra };
  // Stands in for a read-only root: from Node 22.13, it then refuses every write.
  const readOnly = process.allowedNodeEnvironmentFlags.has('--permission')
    ? ['--permission', '--allow-fs-read=*', '--allow-worker']
    : [];
  const program = new Program(process.execPath, [...readOnly, WEIR, 'ratelimit'], /Weir is listening/, env);
  const own = new Credentials({ tls: { ca: authority.ca, serverName: SERVICE_NAME } });
  const client = new RateLimitServiceClient(`${ip}:8081`, own.credentials(), own.channelOptions);
  running.push(program, { stop: () => client.close() });
  await program.start();
  const call = promisify(client.shouldRateLimit.bind(client));
  const ask = async (value, key = 'rule-0-match-0') => {
    const descriptors = [
      {
        entries: [
          { key: ROUTE, value: ROUTE },
          { key, value },
        ],
      },
    ];
    const request = requestFromJson(JSON.stringify({ domain: DOMAIN, descriptors }));
    return JSON.parse(responseToJson((await call(request)) as never));
  };
  const tls = ['--tls-ca', authority.ca, '--tls-server-name', SERVICE_NAME];
  return {
    ip,
    certs,
    program,
    ask,
    left: async (value) => (await ask(value)).statuses[0].limitRemaining ?? 0,
    health: async () => (await fetch(`http://${ip}:8080/healthcheck`)).status,
    problems: (kind = '') => metric(`${ip}:19001`, `weir_problems{kind="${kind}`),
    status: (env = {}, ...flags) => runWeir(['status', '--address', `${ip}:8081`, ...tls, ...flags], env),
  };
}

async function started(first, extra = {}) {
  const port = await freePort();
  const xds = serve(port);
  xds.set('1', first);
  const replica = await startReplica(port, extra);
  await xds.acked('1');
  return { port, xds, replica };
}

test("with Envoy Gateway's variables it serves that service's ports, and nobody is an admin", async () => {
  const { xds, replica } = await started(
    config(
      2,
      'YEAR',
      { key: 'shadow', shadowMode: true, rateLimit: { unit: 'WEEK', requestsPerUnit: 0 } },
      { key: 'staff', rateLimit: { unlimited: true } },
    ),
  );
  expect(xds.requests[0]).toMatchObject({ node: { id: 'envoy-ratelimit' } });
  expect(await replica.health()).toBe(200);
  const codes = [];
  for (const user of ['ann', 'ann', 'ann', 'bob']) codes.push((await replica.ask(user)).overallCode);
  expect(codes).toEqual(['OK', 'OK', 'OVER_LIMIT', 'OK']);
  expect(await replica.ask('ann', 'shadow')).toMatchObject({
    overallCode: 'OK',
    statuses: [{ currentLimit: { unit: 'WEEK' } }],
  });
  expect((await replica.ask('ann', 'staff')).statuses[0].limitRemaining).toBe(2 ** 32 - 1);
  await until('they are counted', async () => (await metric(`${replica.ip}:19001`, 'weir_decisions_total')) >= 4);
  expect(await replica.problems()).toBe(0);

  const post = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' };
  expect((await fetch(`http://${replica.ip}:8080/v1/admin/GetRules`, post)).status).toBe(401);
  expect((await fetch(`http://${replica.ip}:19001/v1/admin/GetRules`, post)).status).toBe(404);
  expect((await replica.status()).output).toContain('needs a bearer token');
  expect((await replica.status({}, '--tls-server-name', '*.other')).output).toContain('altnames');
  expect(await replica.program.stop('SIGTERM')).toBe(0);
});

test('with a client authority, only a caller with a certificate is served, and probes and metrics go on', async () => {
  const { replica } = await started(config(5), { GRPC_CLIENT_TLS_CACERT: authority.ca });
  await expect(replica.ask('kim')).rejects.toThrow('UNAVAILABLE');
  expect((await fetch(`http://${replica.ip}:8080/json`, { method: 'POST', body: '{}' })).status).toBe(401);
  expect(await replica.health()).toBe(200);
  expect((await fetch(`http://${replica.ip}:19001/metrics`)).status).toBe(200);
  const { cert, key } = authority.issue();
  expect((await replica.status({}, '--tls-cert', cert, '--tls-key', key)).output).toContain('needs an admin token');
});

test('an update keeps usage, and a domain that is taken away limits nothing', async () => {
  const { xds, replica } = await started(config(5));
  expect([await replica.left('cal'), await replica.left('cal')]).toEqual([4, 3]);
  xds.set('2', config(10), { name: 'other', domain: 'other' });
  await xds.acked('2');
  expect(await replica.left('cal')).toBe(7);
  xds.set('3');
  await xds.acked('3');
  expect((await replica.ask('cal')).statuses).toEqual([{ code: 'OK' }]);
  xds.set('4', config(10));
  await xds.acked('4');
  expect(await replica.left('cal')).toBe(6);
});

test('a bad config is rejected with its cause, without spinning, and the old one stays', async () => {
  const { xds, replica } = await started(config(5), { WEIR_ADMIN_TOKEN: ADMIN_TOKEN });
  const startedAt = performance.now();
  xds.set('2', config(50, 'UNKNOWN'));
  await until('it is rejected', () => xds.nacks().length > 0);
  const cause = `resource "${DOMAIN}": descriptors.0.descriptors.0.rate_limit.unit must be one of second`;
  expect(xds.nacks()[0]).toMatchObject({
    versionInfo: '1',
    errorDetail: { code: 3, message: expect.stringContaining(cause) },
  });
  expect(await replica.left('dee')).toBe(4);
  expect(await replica.health()).toBe(200);
  expect(await replica.status({ WEIR_TOKEN: ADMIN_TOKEN })).toEqual({
    code: 4,
    output: expect.stringContaining(cause),
  });
  expect(xds.nacks().length).toBeLessThan(3 + (performance.now() - startedAt) / 1000);
  expect(replica.program.output.match(/Envoy config refused/g)).toHaveLength(1);

  xds.set('3', config(5));
  await xds.acked('3');
  expect(await replica.problems()).toBe(0);
});

test('through a lost stream it goes on, and takes a new config under an old version number', async () => {
  const { port, xds, replica } = await started(config(5));
  expect(await replica.left('eve')).toBe(4);
  await xds.stop();
  await until('the loss shows', async () => (await replica.problems('xds-down')) === 1);
  expect([await replica.left('eve'), await replica.health()]).toEqual([3, 200]);

  const restarted = serve(port);
  restarted.set('1', config(20));
  await restarted.acked('1');
  expect([await replica.left('eve'), await replica.problems()]).toEqual([17, 0]);
});

test('each side must trust the other, and new certificates need no restart', async () => {
  const { port, xds, replica } = await started(config(5), { WEIR_ADMIN_TOKEN: ADMIN_TOKEN });
  const next = new Authority('next');
  await xds.stop();
  const untrusted = serve(port, next, authority.ca);
  untrusted.set('2', config(1000));
  const cause = async () => (await replica.status({ WEIR_TOKEN: ADMIN_TOKEN })).output;
  await until('the server is not trusted', async () => /xDS server .* certificate/.test(await cause()));
  await untrusted.stop();
  expect(untrusted.requests).toEqual([]);

  const rotated = serve(port, next);
  rotated.set('3', config(30));
  expect(await replica.left('fay')).toBe(4);
  writeCerts(replica.certs, next);
  await rotated.acked('3');
  expect(await replica.left('fay')).toBe(28);
});

test('with no config yet it is ready only if told to be, and says what it lacks', async () => {
  const port = await freePort();
  const xds = serve(port);
  const replicas = await Promise.all([
    startReplica(port, { WEIR_ADMIN_TOKEN: ADMIN_TOKEN }),
    startReplica(port, { FORCE_START_WITHOUT_INITIAL_CONFIG: 'false' }),
    startReplica(port, { HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED: 'true' }),
  ]);
  const health = () => Promise.all(replicas.map((replica) => replica.health()));
  expect(await health()).toEqual([200, 500, 500]);
  await expect(replicas[0].ask('gus')).rejects.toThrow('UNAVAILABLE: no Envoy config');
  const { output } = await replicas[0].status({ WEIR_TOKEN: ADMIN_TOKEN });
  expect(output).toContain('has sent no config for the node id "envoy-ratelimit"');
  xds.set('1');
  await xds.acked('1', 3);
  expect(await health()).toEqual([200, 200, 500]);
  xds.set('2', config(5));
  await xds.acked('2', 3);
  expect(await health()).toEqual([200, 200, 200]);
});

test('replicas with no etcd share each limit, leased or not, and are healthy', async () => {
  const port = await freePort();
  const xds = serve(port);
  // The lowest rate that is leased.
  const busy = { key: 'busy', rateLimit: { unit: 'MINUTE', requestsPerUnit: 2400 } };
  xds.set('1', config(50, 'YEAR', busy), { name: 'a', domain: 'a' }, { name: 'z', domain: 'z' });
  const replicas = await Promise.all([startReplica(port), startReplica(port), startReplica(port)]);
  await xds.acked('1', 3);
  async function admitted(calls, user, key = undefined) {
    let passed = 0;
    const caller = async (_, i) => {
      while (calls-- > 0) if ((await replicas[i % 3].ask(user, key)).overallCode === 'OK') passed++;
    };
    await Promise.all(Array.from({ length: 24 }, caller));
    return passed;
  }
  expect(await admitted(300, 'hal')).toBe(50);

  // A run that crosses into the next minute proves nothing, and is made again.
  const minute = () => Math.floor(Date.now() / 60_000);
  let [at, passed] = [0, 0];
  while (at !== minute()) {
    at = minute();
    passed = await admitted(3000, `ivy-${at}`, 'busy');
  }
  expect(passed).toBeLessThanOrEqual(2400);
  // Each replica's stock is at most half a second of the rate.
  expect(passed).toBeGreaterThanOrEqual(2400 - 3 * 20);

  // Three heartbeats from a stranger would be a problem by now, and nothing tells of them short of that.
  await elapse(5000);
  expect(await Promise.all(replicas.map((replica) => replica.problems()))).toEqual([0, 0, 0]);
  await replicas[0].program.stop();
  const successor = await startReplica(port);
  await xds.acked('1', 4);
  expect((await successor.ask('hal')).overallCode).toBe('OVER_LIMIT');
});

test('a replica with another config is a problem', async () => {
  const [one] = await Promise.all([started(config(5)), started(config(6))]);
  await until('it shows', async () => (await one.replica.problems('namespace-shared')) === 1);
});

test('the nodes of a cluster take it by the flags of weir serve', async () => {
  const [port, etcd] = await Promise.all([freePort(), startEtcd()]);
  const { cert, key } = authority.issue();
  const xds = startXds(port, authority.issue('DNS:control.example'), authority.ca, 'edge');
  xds.set('1', config(5));
  const flags = [
    ...['--envoy-xds', `127.0.0.1:${port}`, '--envoy-xds-node', 'edge', '--envoy-xds-metadata', 'zone=a,b=c=d'],
    ...['--envoy-xds-ca', authority.ca, '--envoy-xds-cert', cert, '--envoy-xds-key', key],
    ...['--envoy-xds-server-name', 'control.example', '--envoy-xds-headers', 'x-team:shop'],
    ...['--redis', redis.url, '--etcd', etcd.url, '--namespace', 'cluster', '--store-timeout', '4s'],
  ];
  const nodes = await Promise.all([spawnNode(...flags), spawnNode(...flags)]);
  running.push(xds, etcd, ...nodes);
  expect(xds.requests[0].node).toEqual({ id: 'edge', metadata: { zone: 'a', b: 'c=d' } });
  const entries = [
    { key: ROUTE, value: ROUTE },
    { key: 'rule-0-match-0', value: 'jo' },
  ];
  const body = JSON.stringify({ domain: DOMAIN, descriptors: [{ entries, hitsAddend: 0 }] });
  for (const [version, limit] of [
    ['2', 7],
    ['3', 5],
  ] as const) {
    xds.set(version, config(limit));
    for (const { http } of nodes) {
      const answer = async () => (await fetch(`http://${http}/json`, { method: 'POST', body })).text();
      await until(`${http} has ${limit}`, async () => (await answer()).includes(`"requestsPerUnit":${limit}`));
    }
  }
});
