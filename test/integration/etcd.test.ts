import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Etcd3 } from 'etcd3';
import { afterAll, expect, test } from 'vitest';
import { EtcdCoordination } from '../../server/cluster/etcd.js';
import { recordedLog } from '../rig/log.js';
import { scratchFolder } from '../rig/processes.js';
import { metric, startEtcd, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
// The tests mostly wait for heartbeats, so they run together, each on servers of its own.
afterAll(() => stage.close());

async function joined(url) {
  const { log, text } = recordedLog();
  const node = stage.keep(new EtcdCoordination({ urls: [url], namespace: 'weir', log }));
  await node.start();
  await until('it is connected', () => node.connected);
  return { node, text };
}

const keepAlives = ({ port }) =>
  metric(`127.0.0.1:${port}`, 'grpc_server_handled_total{grpc_code="OK",grpc_method="LeaseKeepAlive"');

async function failures({ url }) {
  const lines = (await (await fetch(`${url}/metrics`)).text()).split('\n');
  return lines.filter((line) => /^grpc_server_handled_total\{grpc_code="(?!OK).* [1-9]\d*$/.test(line));
}

/** An etcd with JWT tokens, and a user who may touch only Weir's keys. */
async function withJwt(ttl) {
  const key = join(scratchFolder(), 'key.pem');
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  writeFileSync(key, privateKey.export({ type: 'pkcs1', format: 'pem' }));
  const etcd = await startEtcd(
    '--auth-token',
    `jwt,priv-key=${key},sign-method=RS256,ttl=${ttl}`,
    '--bcrypt-cost',
    '4',
  );
  const admin = stage.keep(new Etcd3({ hosts: etcd.url }));
  await admin.role('root').create();
  await (await admin.user('root').create('secret')).addRole('root');
  await (await admin.role('weir').create()).grant({ permission: 'Readwrite', range: admin.range({ prefix: 'weir/' }) });
  await (await admin.user('weir').create('secret')).addRole('weir');
  await admin.auth.authEnable();
  const root = () => stage.keep(new Etcd3({ hosts: etcd.url, auth: { username: 'root', password: 'secret' } }));
  return { etcd, root, ...(await joined(etcd.url.replace('//', '//weir:secret@'))) };
}

async function writes(node, value) {
  expect(await node.write({ key: 'key', value })).toBe(true);
  await until('the watch brings it', () => node.entries.get('key')?.value === value);
}

test.concurrent("an idle node adds no failed request to etcd's metrics", async () => {
  const etcd = await startEtcd();
  await joined(etcd.url);
  await until('keep-alives have succeeded', async () => (await keepAlives(etcd)) >= 3);
  expect(await failures(etcd)).toEqual([]);
});

test.concurrent('a JWT that has expired is renewed, with no outage', async () => {
  const { etcd, node, text } = await withJwt('2s');
  await until('the token has expired', async () => (await keepAlives(etcd)) >= 7);
  await writes(node, 'later');
  const logins = 'grpc_server_handled_total{grpc_code="OK",grpc_method="Authenticate"';
  expect(await metric(`127.0.0.1:${etcd.port}`, logins)).toBeGreaterThan(1);
  expect(text()).toBe('');
});

test.concurrent('a JWT from before a change of users is renewed, with no outage', async () => {
  const { etcd, root, node, text } = await withJwt('1h');
  await root().user('first').create('secret');
  await writes(node, 'at once');
  await root().user('second').create('secret');
  const before = await keepAlives(etcd);
  await until('keep-alives go on', async () => (await keepAlives(etcd)) >= before + 3);
  await writes(node, 'after a while');
  expect(text()).toBe('');
});

test.concurrent('a node that has left loses its leased keys, and can still write others', async () => {
  const { url } = await startEtcd();
  const [{ node }, { node: other }] = [await joined(url), await joined(url)];
  await node.write({ key: 'member', value: 'me', leased: true });
  await node.leave();
  expect(await stage.keep(new Etcd3({ hosts: url })).get('weir/member')).toBeNull();
  await expect(node.write({ key: 'member', value: 'me', leased: true })).rejects.toThrow('has left');
  expect(await node.write({ key: 'last', value: 'words' })).toBe(true);
  await until('the other has it', () => other.entries.has('last'));
});
