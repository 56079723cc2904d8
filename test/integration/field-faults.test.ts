// Troubles of a real fleet: wrong clocks, partitions, killed clients and a compacted etcd.

import { writeFileSync } from 'node:fs';
import { Etcd3 } from 'etcd3';
import { afterEach, expect, test } from 'vitest';
import { assetPath } from '../../server/support/assets.js';
import { freePort, Program } from '../rig/processes.js';
import { runScript } from '../rig/scripts.js';
import { metric, rulesFile, startEtcd, startRedis, until, WEIR } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';

const limits = {
  bucket: { limit: 10, per: '1h', burst: 10 },
  window: { limit: 10, per: '1h' },
  brief: { limit: 10, per: '300ms' },
  busy: { limit: 1000, per: '1s', burst: 1000 },
};
const rules = { limits };
const patient = JSON.stringify({ deadlineMs: 20_000, connectTimeoutMs: 20_000 });
const stage = new Stage();
afterEach(() => stage.close());

const skew = (minutes) => `const now = Date.now; Date.now = () => now() + ${minutes * 60_000};`;

test('clients and nodes whose clocks are wrong refill nothing', async () => {
  const redis = await startRedis();
  const passed = [];
  for (const minutes of [-90, 90]) {
    const listen = `127.0.0.1:${await freePort()}`;
    const flags = ['--rules', rulesFile(rules), '--listen', listen, '--redis', redis.url, '--store-timeout', '20s'];
    const args = ['--import', `data:text/javascript,${skew(minutes)}`, WEIR, 'serve', ...flags];
    await new Program(process.execPath, args, /Weir is listening/).start();
    const script = `${skew(2 * minutes)}
      const weir = await connect('${listen}', ${patient});
      const passed = { bucket: 0, window: 0 };
      for (const rule in passed) for (let i = 0; i < 7; i++) passed[rule] += (await weir.acquire(rule, 'a')).allowed;
      console.log(JSON.stringify(passed));`;
    passed.push(await runScript(script));
  }
  expect(passed).toEqual([
    { bucket: 7, window: 7 },
    { bucket: 3, window: 3 },
  ]);
});

test('what a client admitted in a partition is charged afterwards, unless its window has passed', async () => {
  const options = { rules, redis: (await startRedis()).url };
  const node = await stage.node(options);
  const weir = await stage.client(node.address);
  const degraded = async () => (await weir.peek('brief', 'a')).degraded;
  await node.close();
  await until('it is cut off', degraded);
  expect(await admitted(20, () => weir.acquire('window', 'a'))).toBe(10);
  let passed = 0;
  await until('it has used three windows', async () => {
    passed += await admitted(10, () => weir.acquire('brief', 'a'));
    return passed >= 30;
  });

  // The last window must end while there is no node to ask.
  await elapse(300);
  const { httpAddress } = await stage.node({ ...options, listen: node.address });
  await until('it is back', async () => !(await degraded()));
  await weir.acquire('window', 'b');
  await until('it has reported', async () => (await metric(httpAddress, 'weir_decisions_total{rule="window"')) > 0);
  expect(await weir.peek('brief', 'a')).toMatchObject({ remaining: 10, degraded: false });
  expect(await weir.peek('window', 'a')).toMatchObject({ remaining: 0, degraded: false });
});

test('clients killed while they hold leases leave nothing on the node', async () => {
  const node = await stage.node({ rules });
  for (const key of ['a', 'b', 'c']) {
    const script = `require(${JSON.stringify(assetPath('dist/cjs/client/index.js'))})
      .connect('${node.address}', ${patient})
      .then((weir) => setInterval(() => weir.tryLocal('busy', '${key}')?.allowed && console.log('leased'), 1));`;
    const client = await new Program(process.execPath, ['--eval', script], /leased/).start();
    expect(node.status().clients).toBeGreaterThan(0);
    expect(node.status().leasedKeys).toBeGreaterThan(0);
    await client.stop('SIGKILL');
  }
  await expect.poll(() => node.status(), { timeout: 30_000 }).toMatchObject({ clients: 0, leasedKeys: 0 });
});

test('after etcd compacts a quiet watch and restarts, there is one leader and no change is missed', async () => {
  const [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
  const file = rulesFile(rules);
  const options = { etcd: etcd.url, redis: redis.url };
  const nodes = [await stage.node({ ...options, rules: file }), await stage.node(options)];
  const allHave = (rule) => () => nodes.every((node) => node.status().rules.limits?.[rule] !== undefined);
  await until('both have the rules', allHave('window'));

  const admin = new Etcd3({ hosts: etcd.url });
  await admin.put('elsewhere').value('1');
  const { header } = await admin.put('elsewhere').value('2');
  await admin.kv.compact({ revision: header.revision, physical: true });
  admin.close();
  await etcd.stop();
  writeFileSync(file, JSON.stringify({ limits: { added: limits.window } }));
  await etcd.start();

  await until('both have the change', allHave('added'));
  const leaders = () => Promise.all(nodes.map((node) => metric(node.httpAddress, 'weir_leader')));
  await expect.poll(leaders, { timeout: 30_000 }).toEqual([1, 0]);
});
