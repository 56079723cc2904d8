import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Etcd3 } from 'etcd3';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { AcquireRequest, LimiterServiceClient, ReportRequest } from '../../proto/gen/weir/v1/limiter.js';
import type { NodeOptions, WeirNode } from '../../server/index.js';
import { Credentials } from '../../wire/credentials.js';
import { Authority } from '../rig/certificates.js';
import { runWeir } from '../rig/cli.js';
import { recordedLog } from '../rig/log.js';
import { freePort, Program, scratchFolder } from '../rig/processes.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';

const stage = new Stage();
const rules = {
  limits: { ten: { limit: 10, per: '1h' }, fast: { limit: 1e4, per: '1s', burst: 1e4 } },
  breakers: { db: {} },
};
const ADMIN = 'admin-SECRET-0123456789';
const [ours, theirs] = [new Authority('ours'), new Authority('theirs')];
const { ca } = ours;
const serving = ({ cert, key }) => ({ tlsCert: cert, tlsKey: key });
const read = (path) => path && readFileSync(path);
afterAll(() => stage.close());

function plain(node, options) {
  const identity = new Credentials(options);
  const raw = stage.keep(new LimiterServiceClient(node.address, identity.credentials(), identity.channelOptions));
  return (method, request) => promisify(raw[method]).call(raw, request, identity.metadata());
}

/** Whether a new connection gets an answer from each port. */
async function enters(node, tls) {
  const request = AcquireRequest.fromPartial({ checks: [{ rule: 'ten' }], peek: true });
  const grpc = await plain(node, { tls })('acquire', request).then(
    () => true,
    () => false,
  );
  const http = await new Promise((resolve) => {
    const options = { agent: false, ca: read(tls?.ca), cert: read(tls?.cert), key: read(tls?.key) };
    get(`https://${node.httpAddress}/metrics`, options, (response) => resolve(response.resume().statusCode === 200)).on(
      'error',
      () => resolve(false),
    );
  });
  return { grpc, http };
}
const BOTH = { grpc: true, http: true };
const NEITHER = { grpc: false, http: false };

describe.each([
  ['TLS', {}, { ca }],
  ['mutual TLS', { tlsClientCa: ca }, { ca, ...ours.issue() }],
])('%s', (_, mode, tls) => {
  let node: WeirNode;
  beforeAll(async () => {
    node = await stage.node({ rules, ...serving(ours.issue()), ...mode, adminToken: ADMIN });
  });

  test('plain gRPC and HTTP', async () => {
    expect(await enters(node, tls)).toEqual(BOTH);
    expect(await enters(node, undefined)).toEqual(NEITHER);
    expect(await enters(node, { ...tls, ca: theirs.ca })).toEqual(NEITHER);
    for (const pair of [{}, theirs.issue()])
      expect(await enters(node, { ca, ...pair })).toEqual(tls.cert ? NEITHER : BOTH);
  });

  test('the SDK, with paths or PEM text, checks the name', async () => {
    for (const options of [tls, { ...tls, ca: `${read(ca)}`, serverName: 'localhost' }]) {
      const weir = await stage.client(node.address, { tls: options });
      expect(await weir.acquire('ten', 'a')).toMatchObject({ allowed: true, degraded: false });
    }
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const weir = await stage.client(node.address, { tls: { ...tls, serverName: 'other' }, connectTimeoutMs: 3000 });
    const warnings = warn.mock.calls.join();
    warn.mockRestore();
    expect((await weir.acquire('ten', 'a')).degraded).toBe(true);
    expect(warnings).toContain('altnames');
    expect(warnings).not.toContain('SECRET');
    await weir.close();
  });

  test('the CLI, to which a certificate gives no admin role', async () => {
    const args = [
      'breakers',
      'list',
      '--address',
      node.address,
      ...Object.entries(tls).flatMap(([part, path]) => [`--tls-${part}`, path]),
    ];
    const [admin, stranger] = await Promise.all([runWeir(args, { WEIR_TOKEN: ADMIN }), runWeir(args)]);
    expect(admin).toEqual({ code: 0, output: expect.stringMatching(/^NAME.*\ndb +- +closed.*\n$/) });
    expect(stranger).toEqual({ code: 1, output: expect.stringContaining('token') });
  });
});

test('an IP address must be in the certificate', async () => {
  const node = await stage.node({ rules, ...serving(ours.issue('DNS:localhost,IP:127.0.0.2')) });
  expect(await enters(node, { ca })).toEqual(NEITHER);
});

test('certificates and authorities are reloaded, and half-written ones are not', async () => {
  const [old, next] = [ours.issue(), theirs.issue()];
  const live = ours.issue();
  const clientCa = join(scratchFolder(), 'ca.pem');
  copyFileSync(ca, clientCa);
  const { log, text } = recordedLog();
  const node = await stage.node({ rules, ...serving(live), tlsClientCa: clientCa, log });
  const weir = await stage.client(node.address, { tls: { ca, ...old } });

  copyFileSync(next.cert, live.cert);
  await until('the pair is refused', () => text().includes('belongs to another certificate'));
  expect(await enters(node, { ca, ...old })).toEqual(BOTH);
  copyFileSync(next.key, live.key);
  await until('the pair is taken', () => text().includes('certificates reloaded'));
  expect(await enters(node, { ca: theirs.ca, ...old })).toEqual(BOTH);
  expect(await enters(node, { ca, ...old })).toEqual(NEITHER);

  writeFileSync(clientCa, `${read(theirs.ca)}${read(ca).subarray(0, 200)}`);
  await until('the list is refused', () => text().includes('cannot use --tls-client-ca'));
  expect(await enters(node, { ca: theirs.ca, ...old })).toEqual(BOTH);
  copyFileSync(theirs.ca, clientCa);
  await until('the list is taken', async () => (await enters(node, { ca: theirs.ca, ...next })).grpc);
  expect(await enters(node, { ca: theirs.ca, ...next })).toEqual(BOTH);
  expect(await enters(node, { ca: theirs.ca, ...old })).toEqual(NEITHER);
  expect((await weir.acquire('ten', 'a')).degraded, 'an open connection goes on').toBe(false);
});

describe('between nodes', () => {
  let servers: NodeOptions;
  let count = 0;
  beforeAll(async () => {
    const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
    servers = { rules, redis: redis.url, etcd: etcd.url, adminToken: ADMIN };
  });

  async function pair(first, second = first) {
    const namespace = `n${count++}`;
    const nodes = [
      await stage.node({ ...servers, namespace, ...first }),
      await stage.node({ ...servers, namespace, ...second }),
    ];
    await until('both own shards', () =>
      nodes.every((node) => node.status().members.filter((m) => m.shards > 0).length === 2),
    );
    return nodes;
  }

  /** A node that cannot reach an owner does its work, so only the owner's books show that forwarding works. */
  async function forwards([from, to], tls) {
    await until('earlier leases have run out', () => to.status().leasedKeys === 0);
    const renewals = Array.from({ length: 40 }, (_, i) => ({ rule: 'fast', key: `k${i}`, demand: 100 }));
    await plain(from, { tls, token: ADMIN })('report', ReportRequest.fromPartial({ client: `c${count++}`, renewals }));
    return to.status().leasedKeys > 0;
  }

  test('with tokens alone', async () => expect(await forwards(await pair({}))).toBe(true));

  test('with TLS, and one name in every certificate', async () => {
    const nodes = await pair({ ...serving(ours.issue('DNS:weir')), tlsCa: ca, tlsServerName: 'weir' });
    expect(await forwards(nodes, { ca, serverName: 'weir' })).toBe(true);
  });

  test('with mutual TLS, also after a change of authority', async () => {
    const [live, next, liveCa] = [ours.issue(), theirs.issue(), join(scratchFolder(), 'ca.pem')];
    copyFileSync(ca, liveCa);
    const nodes = await pair({ ...serving(live), tlsCa: liveCa, tlsClientCa: liveCa });
    expect(await forwards(nodes, { ca, ...live })).toBe(true);
    for (const [from, to] of [
      [theirs.ca, liveCa],
      [next.cert, live.cert],
      [next.key, live.key],
    ])
      copyFileSync(from, to);
    const tls = { ca: theirs.ca, ...next };
    for (const node of nodes) await until('it has reloaded', async () => (await enters(node, tls)).grpc);
    await until('forwarding works again', () => forwards(nodes, tls));
  });

  test('a node that another turns down says so', async () => {
    const { log, text } = recordedLog();
    expect(await forwards(await pair({ log }, { adminToken: `other-${ADMIN}` }))).toBe(false);
    expect(text()).toContain('the token is not valid');
    expect(text()).not.toContain('SECRET');
  });
});

test('Redis and etcd with TLS and passwords, past the life of an etcd token', async () => {
  const { cert, key } = ours.issue();
  const [redisPort, etcdPort, peerPort] = [await freePort(), await freePort(), await freePort()];
  const password = 'SECRET/@:%';
  await startRedis(
    '--tls-port',
    `${redisPort}`,
    '--tls-cert-file',
    cert,
    '--tls-key-file',
    key,
    '--tls-ca-cert-file',
    ca,
    '--requirepass',
    password,
  );
  const [url, peer] = [`https://127.0.0.1:${etcdPort}`, `http://127.0.0.1:${peerPort}`];
  const args = [
    ...['--name', 'only', '--data-dir', scratchFolder(), '--initial-cluster', `only=${peer}`],
    ...['--listen-client-urls', url, '--advertise-client-urls', url],
    ...['--listen-peer-urls', peer, '--initial-advertise-peer-urls', peer],
    ...['--cert-file', cert, '--key-file', key, '--trusted-ca-file', ca, '--client-cert-auth'],
    ...['--auth-token-ttl', '1', '--bcrypt-cost', '4'],
  ];
  const server = await new Program('etcd', args, /ready to serve client requests/).start();
  const credentials = { rootCertificate: read(ca), certChain: read(cert), privateKey: read(key) };
  const etcd = stage.keep(new Etcd3({ hosts: url, credentials, grpcOptions: { 'grpc.enable_http_proxy': 0 } }));
  await etcd.role('root').create();
  await (await etcd.user('root').create(password)).addRole('root');
  await etcd.auth.authEnable();

  const { log, text } = recordedLog();
  const start = (typed) =>
    stage.node({
      ...{ rules, log, redisCa: ca, redisCert: cert, redisKey: key, etcdCa: ca, etcdCert: cert, etcdKey: key },
      redis: `rediss://:${encodeURIComponent(typed)}@127.0.0.1:${redisPort}`,
      etcd: `https://root:${encodeURIComponent(typed)}@127.0.0.1:${etcdPort}`,
    });
  // Nothing listens there: a password must go to etcd directly, like every other call.
  vi.stubEnv('grpc_proxy', `http://127.0.0.1:${await freePort()}`).stubEnv('no_grpc_proxy', 'none');
  const first = await start(password);
  await until('it leads', () => first.status().leader === first.status().id);
  const weir = await stage.client(first.address);
  expect(await weir.acquire('ten', 'a')).toMatchObject({ remaining: 9, degraded: false });

  // etcd looks for expired tokens once a second, and its log does not say which is the node's latest.
  await elapse(3000);
  const second = await start(password);
  await until(
    'the leader has heard of it and written',
    () => second.status().members.filter((m) => m.shards > 0).length === 2,
  );
  expect(server.output).toMatch(/invalid auth token|deleting token|deleted a simple token/);
  vi.unstubAllEnvs();

  const wrong = await start('wrong-SECRET');
  await until('both refusals are logged', () => /WRONGPASS/.test(text()) && /authentication failed/.test(text()));
  expect((await (await stage.client(wrong.address)).acquire('ten', 'a')).degraded).toBe(true);
  expect(text() + (await (await fetch(`http://${wrong.httpAddress}/metrics`)).text())).not.toContain('SECRET');
});
