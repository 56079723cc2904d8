import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { runWeir } from '../rig/cli.js';
import { freePort } from '../rig/processes.js';
import { type Cluster, rulesFile, startCluster, until } from '../rig/servers.js';
import { admitted, leased, Stage } from '../rig/stage.js';

const rules = {
  limits: {
    two: { limit: 2, per: '1h' },
    tenants: { limit: 5, per: '1h' },
    api: { limit: 10_000, per: '1s', burst: 1000 },
  },
  breakers: { db: { failures: 5 } },
  policies: {
    site: { trustedProxies: 'none', limits: [{ rule: 'two', by: 'ip', ban: { after: 1, within: '1m', for: '1h' } }] },
  },
};
const NASTY = 'a\u001b[2J\u009b\u202e\nb\u{e0001}';
const CONTROL = /(?!\n)\p{C}/u;
const stage = new Stage();
let cluster: Cluster;

const weir = (...args) => runWeir(args, { WEIR_ADDRESS: cluster.addresses, WEIR_USER: 'ops' });
const json = async (...args) => JSON.parse((await weir(...args, '--json')).output);
const audits = () =>
  cluster.nodes.flatMap((node) => node.output.match(/^.*"msg":"audit".*$/gm) ?? []).map((line) => JSON.parse(line));
const audited = (line) => expect.poll(audits, { timeout: 20_000 }).toContainEqual(expect.objectContaining(line));

beforeAll(async () => {
  cluster = await startCluster(rules, 3, '--store-timeout', '10s', '--log-level', 'warn');
});
afterAll(() => stage.close());

test('status shows the nodes, one leader, the shards and the clients', async () => {
  await stage.client(cluster.nodes[1].address);
  await until('it is healthy', async () => (await weir('status')).code === 0);
  const { nodes, ...whole } = await json('status');
  expect(whole).toMatchObject({ shards: 128, clients: 1, rulesVersion: 1, degraded: false });
  expect(nodes).toMatchObject(Array(3).fill({ redis: 'up', etcd: 'up', silent: false }));
  expect(nodes.filter((node) => node.leader).map((node) => node.id)).toEqual([whole.leader]);
});

test('an override applies on every node, is audited, and is rolled back', async () => {
  expect(await weir('rules', 'override', 'tenants', 'acme', '--limit', '7')).toEqual({
    code: 0,
    output: '+ limits.tenants.overrides.acme: {"limit":7}\nVersion 2 is in force.\n',
  });
  const client = await stage.client(cluster.nodes[2].address);
  await until('it has arrived', async () => (await client.peek('tenants', 'acme')).remaining === 7);
  expect(await admitted(10, () => client.acquire('tenants', 'acme'))).toBe(7);
  await audited({
    action: 'set override',
    caller: 'anonymous',
    user: 'ops',
    peer: expect.stringContaining('127.0.0.1:'),
    changes: [{ id: 'limits.tenants.overrides.acme', after: { limit: 7 } }],
  });
  // The nodes log at warn, which keeps audit lines and no other of their level.
  for (const node of cluster.nodes) expect(node.output).not.toContain('"msg":"serving"');
  expect((await weir('rules', 'rollback')).output).toContain('- limits.tenants.overrides.acme');
  const [history, now] = await Promise.all([weir('rules', 'history'), json('rules', 'get')]);
  expect(history.output).toMatch(/^3 .* edit +ops .*back to version 1.*\n2 .*added limits.tenants.*\n1 .* file /m);
  expect(now).toMatchObject({ version: 3, edited: [] });
});

test('get, diff and apply make a round trip, which cannot undo a change made in between', async () => {
  const outputs = [await weir('rules', 'override', 'tenants', NASTY, '--limit', '9')];
  outputs.push(
    ...(await Promise.all([weir('rules', 'get'), weir('rules', 'history'), weir('rules', 'get', '--json')])),
  );
  for (const { output } of outputs) expect(output).not.toMatch(CONTROL);
  expect(JSON.parse(outputs[3].output).rules.limits.tenants.overrides).toEqual({ [NASTY]: { limit: 9 } });
  const file = rulesFile(outputs[1].output.replace('limit: 5', 'limit: 6'));
  expect(await weir('rules', 'diff', file)).toEqual({
    code: 4,
    output: '- limits.tenants.limit: 5\n+ limits.tenants.limit: 6\nCompared with version 4.\n',
  });
  await weir('rules', 'override', 'tenants', NASTY, '--remove');
  expect(await weir('rules', 'apply', file)).toMatchObject({ code: 3, output: expect.stringContaining('version 5') });
  expect((await json('rules', 'apply', file, '--if-version', '5')).version).toBe(6);
  expect((await weir('rules', 'diff', file)).code).toBe(0);
});

test('bad input exits with 1 and names the cause; no node exits with 2', async () => {
  const file = rulesFile('');
  writeFileSync(file, 'limits:\n  a: { limit: 1, per: soon }');
  const cases = [
    [['rules', 'apply', file], 1, `${file}:2: limits.a.per`],
    [['rules', 'override', 'tenants', 'a', '--burst', 'x'], 1, 'limits.tenants.overrides.a.burst must be'],
    [['rules', 'rollback', '99'], 1, 'no version 99'],
    [['keys', 'inspect', '\u009bnope', 'a'], 1, 'unknown rule "\\u009bnope"'],
    [['status', '--address', `${await freePort()}`], 2, 'no node answers'],
  ] as const;
  expect(await Promise.all(cases.map(([args]) => weir(...args)))).toEqual(
    cases.map(([, code, cause]) => ({ code, output: expect.stringContaining(cause) })),
  );
});

test('a key is acquired, inspected and reset', async () => {
  expect(await weir('acquire', 'two', NASTY, '--cost', '2')).toEqual({ code: 0, output: 'allowed, 0 remaining\n' });
  const [refused, seen] = await Promise.all([weir('acquire', 'two', NASTY), weir('keys', 'inspect', 'two', NASTY)]);
  expect(refused).toMatchObject({
    code: 4,
    output: expect.stringContaining('refused (over-limit), 0 remaining, retry'),
  });
  expect(seen.output).toMatch(/^Remaining +0 of 2$/m);
  expect(seen.output).not.toMatch(CONTROL);
  expect(await json('keys', 'reset', 'two', NASTY)).toMatchObject({ used: 2, stored: true, silent: [] });
  expect(await json('acquire', 'two', NASTY)).toMatchObject({ allowed: true, remaining: 1 });
  await audited({ action: 'reset key', key: NASTY, before: { used: 2 }, after: { used: 0 } });
});

test("every node shows a key's leases, from its owner", async () => {
  const client = await stage.client(cluster.nodes[0].address);
  await leased(client, 'api', 'busy');
  const busy = setInterval(() => Array.from({ length: 20 }, () => client.tryLocal('api', 'busy')), 5);
  stage.keep({ close: () => clearInterval(busy) });
  const owners = new Set();
  for (const { address } of cluster.nodes.slice(0, 2)) {
    await until('the lease shows', async () => {
      const { leases, owner } = await json('keys', 'inspect', 'api', 'busy', '--address', address);
      owners.add(owner);
      return leases.length === 1 && leases[0].demand > 0;
    });
  }
  clearInterval(busy);
  expect(owners.size).toBe(1);
});

test('bans are listed and lifted, and that and a forced breaker are audited', async () => {
  await stage.plain(cluster.nodes[0].address).report({ strikes: [{ rule: 'two', key: '192.0.2.1', count: 5 }] });
  await until('it is listed', async () => /^two +192\.0\.2\.1 +(59m|1h)/m.test((await weir('bans', 'list')).output));
  const [lifted] = await Promise.all([json('bans', 'lift', '192.0.2.1'), weir('breakers', 'open', 'db')]);
  expect(lifted).toMatchObject({ lifted: [{ rule: 'two', key: '192.0.2.1' }], stored: true });
  expect(await weir('bans', 'lift', '192.0.2.1')).toEqual({ code: 4, output: '192.0.2.1 is not banned.\n' });
  await audited({ action: 'lift ban', key: '192.0.2.1', user: 'ops' });
  await audited({ action: 'set breaker', breaker: 'db', before: 'closed', after: 'forced-open' });
});

test('status names a silent node and the stores that are down, and an edit then exits with 2', async () => {
  await Promise.all([cluster.etcd.stop(), cluster.redis.stop()]);
  cluster.nodes[2].signal('SIGSTOP');
  let status: { code: unknown; output: string };
  await until('it has noticed', async () => {
    status = await weir('status');
    return /Redis is down.*etcd is down/s.test(status.output);
  });
  expect(status.code).toBe(4);
  expect(status.output).toMatch(new RegExp(`^${cluster.nodes[2].address} .* silent$`, 'm'));
  expect(await weir('rules', 'override', 'two', 'a', '--limit', '1')).toEqual({
    code: 2,
    output: 'etcd is not answering; nothing was changed\n',
  });
});
