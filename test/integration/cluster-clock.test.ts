import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { freePort, Program, scratchFolder } from '../rig/processes.js';
import { rulesFile, startEtcd, startRedis, until, WEIR } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { db, rules, trouble } from '../rig/trouble.js';

const MINUTE = 60_000;
const stage = new Stage();
afterEach(() => stage.close());

test('a node starts 10 minutes slow, and its clock is then set right', async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  const preload = join(scratchFolder(), 'slow.cjs');
  writeFileSync(
    preload,
    `let slow = ${10 * MINUTE};
    const now = Date.now;
    Date.now = () => now() - slow;
    Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin - slow });
    process.on('SIGUSR2', () => { slow = 0; console.log('set right'); });`,
  );
  const listen = `127.0.0.1:${await freePort()}`;
  const stores = ['--redis', redis.url, '--etcd', etcd.url, '--store-timeout', '20s'];
  const args = ['--require', preload, WEIR, 'serve', '--rules', rulesFile(rules), '--listen', listen, ...stores];
  const slow = await new Program(process.execPath, args, /Weir is listening/).start();
  await stage.plain(listen).report(trouble);
  slow.signal('SIGUSR2');
  await until('its clock is right', () => slow.output.includes('set right'));
  await stage.plain(listen).report({ strikes: [{ rule: 'login', key: 'later', count: 2 }] });

  const other = await stage.node({ redis: redis.url, etcd: etcd.url });
  const { call } = stage.keep(adminClient(other.address));
  await until('the other node has both bans', async () => (await call('listBans')).bans.length === 2);
  for (const { leftMs } of (await call('listBans')).bans) expect(Math.ceil((leftMs - 2000) / MINUTE)).toBe(5);
  await until('it is open', async () => (await call('listBreakers')).breakers[0].ageMs < MINUTE);
  expect((await stage.plain(other.address).acquire({ breaker: db })).retryAfterMs).toBeGreaterThan(4 * MINUTE);
});
