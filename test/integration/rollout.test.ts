import { appendFileSync, writeFileSync } from 'node:fs';
import { afterEach, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { recordedLog } from '../rig/log.js';
import { rulesFile, startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

const rulesOf = (name) => ({ limits: { [name]: { limit: 1, per: '1h' } } });

test('a new file applies from any node, and the old one returns only when it is changed on disk', async () => {
  const [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
  const start = (rules, log?) => stage.node({ etcd: etcd.url, redis: redis.url, rules, ...(log && { log }) });
  const has = (node, name) => until(`${name} is in force`, () => name in node.status().rules.limits);
  const oldFile = rulesFile(rulesOf('old'));
  const first = await start(oldFile);
  await until('it leads', () => first.status().leader === first.status().id);
  const fresh = await start(rulesFile(rulesOf('new')));
  await Promise.all([has(first, 'new'), has(fresh, 'new')]);
  await Promise.all([first.close(), fresh.close()]);

  const { log, text } = recordedLog();
  const restarted = await start(oldFile, log);
  await until('the old file leads', () => restarted.status().leader === restarted.status().id);
  await start(rulesFile(rulesOf('new')));
  writeFileSync(oldFile, JSON.stringify(rulesOf('old')));
  await until('the file is read again', () => text().includes('it is not in force'));
  expect((await stage.plain(restarted.address).acquire({ checks: [{ rule: 'new' }] })).allowed).toBe(true);
  const { call } = stage.keep(adminClient(restarted.address));
  expect((await call('getRules')).version).toBe(2);
  const named = expect.stringContaining(`The rules file of ${restarted.address} differs`);
  await expect.poll(async () => (await call('getStatus')).problems, { timeout: 20_000 }).toContainEqual(named);

  appendFileSync(oldFile, '\n# back to this one\n');
  await has(restarted, 'old');
});
