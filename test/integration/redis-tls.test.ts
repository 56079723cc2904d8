import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { afterEach, expect, test } from 'vitest';
import { openRedis } from '../../server/store/redis/connection.js';
import { identityOf } from '../../server/store/redis/tls.js';
import { Authority } from '../rig/certificates.js';
import { freePort, Program, scratchFolder } from '../rig/processes.js';
import { command, startRedisCluster } from '../rig/redis-topologies.js';
import { startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

const rules = { limits: { five: { limit: 5, per: '1h' } } };
const keys = Array.from({ length: 100 }, (_, i) => `k${i}`);

function certified(names) {
  const authority = new Authority('redis');
  const { cert, key } = authority.issue(names);
  const flags = ['--tls-cert-file', cert, '--tls-key-file', key, '--tls-ca-cert-file', authority.ca];
  const pems = { ca: readFileSync(authority.ca), cert: readFileSync(cert), key: readFileSync(key) };
  return { ca: authority.ca, pems, flags: [...flags, '--tls-auth-clients', 'no'] };
}

async function withTlsPort(server) {
  const port = await freePort();
  await command(server, 'config', 'set', 'tls-port', port);
  return port;
}

async function counts(redis, redisCa) {
  const weir = await stage.client((await stage.node({ rules, redis, redisCa })).address);
  const decisions = await Promise.all(keys.map((key) => weir.acquire('five', key)));
  expect(decisions).toMatchObject(keys.map(() => ({ remaining: 4, degraded: false })));
}

/** A TLS server that notes the name that each client asks for. */
async function listener({ pems }) {
  const names = [];
  const server = createServer(pems, (socket) => {
    names.push(socket.servername);
    socket.on('error', () => {}).resume();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { names, port: server.unref().address().port };
}

function dial(url, { pems }, tls = { ca: pems.ca }) {
  const errors = [];
  const redis = openRedis(url, tls);
  redis.on('error', (error) => errors.push(error.message)).on('node error', (error) => errors.push(error.message));
  redis.connect().catch(() => {});
  stage.keep({ close: () => redis.disconnect() });
  return errors;
}

test.each(['ip', 'hostname'])('a Cluster that gives its nodes by %s, with a certificate for a name', async (type) => {
  const { ca, flags } = certified('DNS:localhost');
  const naming = ['--cluster-announce-hostname', 'localhost', '--cluster-preferred-endpoint-type', type];
  const { primaries } = await startRedisCluster(...flags, ...naming, '--tls-cluster', 'yes');
  await counts(
    `rediss+cluster://localhost:${Object.values(await command(primaries[0], 'config', 'get', 'tls-port')).at(-1)}`,
    ca,
  );
  for (const primary of primaries) expect(await command(primary, 'dbsize')).toBeGreaterThan(10);
});

test('one primary and Sentinel, with a certificate for a name', async () => {
  const { ca, flags } = certified('DNS:localhost');
  const primary = await withTlsPort(await startRedis(...flags));
  const [port, folder] = [await freePort(), scratchFolder()];
  const file = join(folder, 'sentinel.conf');
  writeFileSync(file, `bind 127.0.0.1\nport 0\ndir "${folder}"\nsentinel monitor weir 127.0.0.1 ${primary} 1\n`);
  const args = [file, '--sentinel', '--tls-port', `${port}`, '--tls-replication', 'yes', ...flags];
  await new Program('redis-server', args, /\+monitor/).start();
  await counts(`rediss://localhost:${primary}/1`, ca);
  await counts(`rediss+sentinel://localhost:${port}/weir`, ca);
});

const URLS = ['rediss://HOST', 'rediss+cluster://HOST', 'rediss+sentinel://HOST/weir'];

test.each(URLS)('%s sends the name as SNI, and never an address', async (url) => {
  const certificate = certified('DNS:localhost,IP:127.0.0.1');
  for (const [host, name] of [
    ['localhost', 'localhost'],
    ['127.0.0.1', false],
  ]) {
    const { names, port } = await listener(certificate);
    dial(url.replace('HOST', `${host}:${port}`), certificate);
    await until('it has connected', () => names.length > 0);
    expect(names[0]).toBe(name);
  }
});

test.each(URLS)('%s refuses a certificate for another name', async (url) => {
  const certificate = certified('DNS:other.test');
  const port = await withTlsPort(await startRedis(...certificate.flags));
  const errors = dial(url.replace('HOST', `localhost:${port}`), certificate);
  await until('it says why', () => errors.some((error) => error.includes("does not match certificate's altnames")));
});

test.each(['rediss', 'rediss+cluster'])('%s connects with the newest certificates', async (scheme) => {
  const certificate = certified('DNS:localhost');
  const { names, port } = await listener(certificate);
  const tls = { ca: certified('DNS:localhost').pems.ca };
  const errors = dial(`${scheme}://localhost:${port}`, certificate, tls);
  await until('the old authority is of no use', () => errors.length > 0);
  expect(names).toEqual([]);
  tls.ca = certificate.pems.ca;
  await until('it has connected', () => names.length > 0);
});

test('a server that is known by address gets the same check', () => {
  const { servername, checkServerIdentity } = identityOf('127.0.0.2', ['127.0.0.1', 'localhost']);
  const accepts = (subjectaltname) => checkServerIdentity('', { subject: {}, subjectaltname }) === undefined;
  expect(servername).toBe('localhost');
  const names = ['DNS:localhost', 'IP Address:127.0.0.2', 'DNS:other.test', 'IP Address:127.0.0.1'];
  expect(names.map(accepts)).toEqual([true, true, false, false]);
});
