import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Etcd3 } from 'etcd3';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import { embed } from '../../server/embed.js';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { scratchFolder } from '../rig/processes.js';
import { rulesFile, type Server, startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { accessFile, CALLERS, secretOf } from '../rig/teams.js';

const stage = new Stage();
let etcd: Server;
let redis: Server;
let store: Etcd3;

beforeAll(async () => {
  [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
  const grpcOptions = { 'grpc.enable_http_proxy': 0, 'grpc.max_receive_message_length': -1 };
  store = stage.keep(new Etcd3({ hosts: etcd.url, grpcOptions }));
});
afterAll(() => stage.close());

const keyOf = (i) => `tenant-${`${i}`.padStart(60, '0')}`;
const tenants = (count) => Object.fromEntries(Array.from({ length: count }, (_, i) => [keyOf(i), { limit: 9 }]));
const api = (limit, overrides?) => ({
  limits: { api: { limit, per: '1h', plans: { pro: { limit: 77 } }, overrides } },
});
const becomes = (read, value) => expect.poll(read, { timeout: 60_000, interval: 20 }).toEqual(value);

async function start(options) {
  const node = await stage.node(options);
  const { call } = stage.keep(adminClient(node.address));
  await until('it has the rules', async () => (await call('getStatus')).rulesVersion > 0, 60_000);
  const set = (key, spec?) => call('setOverride', { rule: 'api', key, text: JSON.stringify(spec) ?? '' });
  const limitOf = async (key) => (await call('inspectKey', { rule: 'api', key })).limit;
  return { node, call, set, limitOf };
}

const member = (namespace, rules) => start({ rules, etcd: etcd.url, redis: redis.url, namespace });

/** A client, what it takes a key's limit for, and the sizes of the pushes of rules that it has had. */
async function follower(address, options?) {
  const weir = await stage.client(address, options);
  const pushed = [];
  const follow = weir.follow.bind(weir);
  weir.follow = (push) => {
    if (push.rules || push.ruleChanges) pushed.push(SyncResponse.encode(push).finish().length);
    follow(push);
  };
  return { weir, pushed, limitOf: (key) => weir.limits.limitFor('api', key)?.limit };
}

async function bytesWritten(namespace, change) {
  const since = Number((await store.get('none').exec()).header.revision);
  await change();
  const { kvs } = await store.getAll().prefix(`${namespace}/`).exec();
  const written = kvs.filter(
    ({ key, mod_revision }) => Number(mod_revision) > since && /rules|history|parts/.test(`${key}`),
  );
  return written.reduce((sum, { value }) => sum + value.length, 0);
}

test('100,000 overrides with long keys are imported, changed one by one, rolled back and outlast every node', async () => {
  const file = rulesFile(api(5));
  const [first, second] = [await member('many', file), await member('many', file)];
  const client = await follower(second.node.address);
  const csv = join(scratchFolder(), 'tenants.csv');
  const importRows = (rows, ...flags) => {
    writeFileSync(csv, `\ufeffKey\tPlan\r\n${rows.join('\r\n')}`, 'utf16le');
    return runWeir(['rules', 'import', 'api', csv, '--address', first.node.address, ...flags]);
  };
  const rows = Array.from({ length: 100_000 }, (_, i) => `${keyOf(i)}\tpro`);
  expect(await importRows([rows[0], 'late\tgold'])).toMatchObject({
    code: 1,
    output: expect.stringContaining('csv:3:'),
  });
  expect((await importRows(rows)).output).toContain('100000 overrides in all\nVersion 2 is in force');
  await becomes(() => client.limitOf(keyOf(99_999)), 77);

  expect(await bytesWritten('many', () => first.set(keyOf(1), { limit: 1 }))).toBeLessThan(2000);
  expect(await bytesWritten('many', () => first.set(keyOf(2), { limit: 2 }))).toBeLessThan(2000);
  expect(await bytesWritten('many', () => first.set(keyOf(3)))).toBeLessThan(2000);
  await becomes(() => [1, 2, 3, 4].map((i) => client.limitOf(keyOf(i))), [1, 2, 5, 77]);
  expect(Math.max(...client.pushed.slice(1))).toBeLessThan(200);
  expect(await second.call('getRules', { mostOverrides: 10 })).toMatchObject({
    leftOut: [{ rule: 'api', count: 99_999 }],
  });

  await Promise.all([first.node.close(), second.node.close()]);
  const later = await member('many', rulesFile(api(6)));
  await becomes(() => later.limitOf(keyOf(3)), 6);
  const late = await follower(later.node.address);
  await becomes(() => [1, 3, 99_999].map((i) => late.limitOf(keyOf(i))), [1, 6, 77]);
  await later.call('rollBackRules', { version: 3 });
  await becomes(() => [1, 2, 3].map((i) => late.limitOf(keyOf(i))), [1, 77, 77]);
  expect(Math.max(...late.pushed)).toBeLessThan(500);
  await later.node.close();
}, 180_000);

test('a changed file stores and pushes only its changes, under the edits that outlast it', async () => {
  const filed = tenants(3000);
  const file = rulesFile(api(5, filed));
  const { set, node, call } = await member('filed', file);
  const client = await follower(node.address);
  await set(keyOf(0), { limit: 1 });
  await set(keyOf(1));
  await set(keyOf(2), { limit: 2 });
  const bytes = await bytesWritten('filed', async () => {
    writeFileSync(file, JSON.stringify(api(6, { ...filed, [keyOf(2)]: { limit: 20 } })));
    await becomes(() => [0, 1, 2, 3].map((i) => client.limitOf(keyOf(i))), [1, 6, 20, 9]);
  });
  expect(bytes).toBeLessThan(3000);
  expect(Math.max(...client.pushed)).toBeLessThan(500);
  await set(keyOf(0), { limit: 9 });
  await set(keyOf(1), { limit: 9 });
  expect((await call('getRules', { mostOverrides: 0 })).edited).toEqual([]);

  await call('editRule', { section: 'limits', name: 'api', text: '{ limit: 7, per: 1h }', keepOverrides: true });
  await becomes(() => [client.limitOf('other'), client.limitOf(keyOf(3))], [7, 9]);
  const { result } = await call('importOverrides', { rule: 'api', text: 'key,limit\nonly,3', replace: true });
  expect(result.changes).toMatchObject([{ overridesChanged: 3001 }]);
  await becomes(() => [client.limitOf('only'), client.limitOf(keyOf(3))], [3, 7]);
}, 60_000);

test('a changed file and a whole edit get through a steady stream of edits', async () => {
  const filed = tenants(3000);
  const file = rulesFile(api(5, filed));
  const { set, call, limitOf } = await member('busy', file);
  const other = await member('busy', undefined);
  let [busy, last] = [true, 0];
  const stream = (async () => {
    while (busy) await other.set('busy', { limit: ++last });
  })();
  writeFileSync(file, JSON.stringify(api(6, filed)));
  await becomes(() => limitOf('none'), 6);
  await call('editRule', { section: 'limits', name: 'new', text: '{ limit: 1, per: 1s }' });
  busy = false;
  await stream;
  await set('after', { limit: 1 });
  expect(await limitOf('busy')).toBe(last);
}, 90_000);

test('under edits from every node the log stays short, and each version in the history can be read', async () => {
  const file = rulesFile(api(5, tenants(100)));
  const nodes = [await member('log', file), await member('log', file)];
  const edits = 250;
  await Promise.all(
    nodes.map(async ({ set }, n) => {
      for (let limit = 1; limit <= edits; limit++) await set(`own${n}`, { limit });
    }),
  );
  // One full log of about 250, and the 50 that are offered, of 500 in all.
  expect(await store.getAll().prefix('log/history/').count()).toBeLessThan(350);
  const late = await member('log', file);
  const { versions } = await late.call('listRuleVersions');
  expect(versions).toHaveLength(51);
  for (const { version } of versions) {
    const { own0, own1 } = JSON.parse((await late.call('getRules', { version })).rules).limits.api.overrides;
    expect((own0?.limit ?? 0) + (own1?.limit ?? 0)).toBe(version - 1);
  }
}, 60_000);

test('a record of version 1 is built on, with its edits and its history', async () => {
  const { records } = JSON.parse(readFileSync('test/fixtures/edits-1.json', 'utf8'));
  for (const [key, record] of Object.entries(records)) await store.put(`old/${key}`).value(JSON.stringify(record));
  const { call, node } = await member('old', undefined);
  const rows = Object.keys(tenants(500)).map((key) => `${key},9`);
  await call('importOverrides', { rule: 'a', text: ['key,limit', ...rows].join('\n') });
  expect(await store.get('old/rules').json()).toMatchObject({ format: 2 });
  await node.close();

  const later = await member('old', undefined);
  const { a } = records.rules.rules.limits;
  expect(later.node.status().rules.limits.a).toEqual({ ...a, overrides: { ...a.overrides, ...tenants(500) } });
  await later.call('rollBackRules', {});
  expect(later.node.status().rules).toEqual(records.rules.rules);
  expect((await later.call('getRules')).edited).toHaveLength(Object.keys(records.rules.edits).length);
});

test('a lone node writes only the change, and has it after a restart', async () => {
  const state = join(scratchFolder(), 'state');
  const options = { rules: rulesFile(api(5, tenants(3000))), state };
  const { set, node } = await start(options);
  await set('a', { limit: 1 });
  const files = () => [state, ...readdirSync(`${state}.rules`).map((name) => join(`${state}.rules`, name))];
  const before = new Map(files().map((path) => [path, statSync(path).mtimeMs]));
  await set(keyOf(0));
  const written = files().filter((path) => statSync(path).mtimeMs !== before.get(path));
  expect(written.reduce((sum, path) => sum + statSync(path).size, 0)).toBeLessThan(2000);
  await node.close();

  const again = await start(options);
  expect(await Promise.all(['a', keyOf(0), keyOf(1)].map(again.limitOf))).toEqual([1, 5, 9]);
  await again.call('rollBackRules', {});
  expect(await again.limitOf(keyOf(0))).toBe(9);
  await again.node.close();
  rmSync(`${state}.rules`, { recursive: true });
  await expect(start(options)).rejects.toThrow(/cannot read the state file.*state\.rules/);
}, 60_000);

test("a team's token imports, hears of and rolls back only its own overrides", async () => {
  const rules = { limits: { ...api(5, tenants(100)).limits, other: { limit: 1, per: '1h' } } };
  const rights = (name) => ({ use: [name], read: [name], edit: [name] });
  const node = await stage.node({ rules, access: accessFile({ ours: rights('api'), theirs: rights('other') }) });
  const call = (token, name, request?) => CALLERS.gRPC(node, token, name, request);
  const { weir, limitOf } = await follower(node.address, { token: secretOf('ours') });
  const text = 'key,limit\nacme,3';
  await expect(call('ours', 'importOverrides', { rule: 'other', text })).rejects.toThrow('permission-denied');
  await call('ours', 'importOverrides', { rule: 'api', text });
  await call('theirs', 'importOverrides', { rule: 'other', text });
  await call('theirs', 'editRule', {
    section: 'limits',
    name: 'other',
    text: '{ limit: 2, per: 1h }',
    keepOverrides: true,
    ifVersion: 3,
  });
  expect((await call('ours', 'listRuleVersions')).versions.map(({ version }) => version)).toEqual([2, 1]);
  expect((await call('theirs', 'getRules', { mostOverrides: 10 })).leftOut).toEqual([]);
  await becomes(() => limitOf('acme'), 3);
  await call('ours', 'rollBackRules');
  await becomes(() => limitOf('acme'), 5);
  expect([...weir.pushedRules.tables.keys(), ...Object.keys(weir.pushedRules.document.limits)]).toEqual(['api', 'api']);
  expect(node.status().rules.limits.other).toEqual({ limit: 2, per: '1h', overrides: { acme: { limit: 3 } } });
});

test('a client that has had only changes takes a node that has the same file and no etcd', async () => {
  const own = await startEtcd();
  const options = { rules: rulesFile(api(5, tenants(2))), etcd: own.url, redis: redis.url, namespace: 'cut' };
  const { node } = await start(options);
  const { weir, limitOf } = await follower(node.address);
  writeFileSync(options.rules, JSON.stringify(api(5, tenants(3))));
  await becomes(() => limitOf(keyOf(2)), 9);
  await node.close();
  await own.stop();
  await stage.node({ ...options, listen: node.address });
  await becomes(async () => (await weir.acquire('api', 'a', { cost: 0 })).degraded, false);
});

test('embed takes 100,000, and a change of one', async () => {
  const overrides = tenants(100_000);
  const weir = stage.keep(await embed(api(5, overrides)));
  expect((await weir.acquire('api', keyOf(99_999))).remaining).toBe(8);
  await weir.changeRules(api(5, { ...overrides, [keyOf(7)]: { plan: 'pro' } }));
  expect((await weir.acquire('api', keyOf(7))).remaining).toBe(76);
}, 120_000);
