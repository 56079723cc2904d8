import { readFileSync, writeFileSync } from 'node:fs';
import { status } from '@grpc/grpc-js';
import { Etcd3 } from 'etcd3';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRules } from '../../core/rules/schema/document.js';
import { digest } from '../../server/config/layer.js';
import { MAX_HISTORY } from '../../server/rules/history.js';
import { adminClient } from '../rig/admin.js';
import { rulesFile, type Server, startEtcd, startRedis, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';

const hourly = (limit) => ({ limit, per: '1h' });
const base = { limits: { a: hourly(1), b: hourly(2) } };
const stage = new Stage();
let etcd: Server;
let redis: Server;
let store: Etcd3;
let clusters = 0;

beforeAll(async () => {
  [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
  store = stage.keep(new Etcd3({ hosts: etcd.url, grpcOptions: { 'grpc.enable_http_proxy': 0 } }));
});
afterAll(() => stage.close());

async function cluster(size, rules: object = base, namespace = `c${clusters++}`) {
  const file = rulesFile(rules);
  const join = async () => {
    const node = await stage.node({ rules: file, etcd: etcd.url, redis: redis.url, namespace });
    const { call } = stage.keep(adminClient(node.address));
    await until('it has the rules', async () => (await call('getRules')).version > 0);
    return { node, call, rules: () => node.status().rules };
  };
  const nodes = [];
  while (nodes.length < size) nodes.push(await join());
  await until('all have met', () => nodes.every(({ node }) => node.status().members.length === size));
  return { nodes, join, rewrite: (next) => writeFileSync(file, JSON.stringify(next)) };
}

const edit = ({ call }, id, spec, ifVersion?) => {
  const [section, name = ''] = id.split('.');
  return call('editRule', { section, name, text: JSON.stringify(spec) ?? '', ifVersion });
};
const becomes = (read, value) => expect.poll(read, { timeout: 20_000, interval: 20 }).toEqual(value);

test('edits of every section outlast the leader and all nodes, until the file changes that rule', async () => {
  const { nodes, join, rewrite } = await cluster(2);
  const added = {
    breakers: { db: { failures: 3 } },
    system: { inFlight: 10 },
    policies: { site: { trustedProxies: 'none', limits: [{ rule: 'a', by: ['ip'] }] } },
  };
  await edit(nodes[1], 'limits.a', hourly(10));
  await edit(nodes[1], 'limits.b', undefined);
  await edit(nodes[1], 'breakers.db', added.breakers.db);
  await edit(nodes[1], 'system', added.system);
  await edit(nodes[1], 'policies.site', added.policies.site);
  const edited = nodes[1].rules();
  expect(Object.keys(edited).sort()).toEqual(['breakers', 'limits', 'policies', 'system']);
  await nodes[0].node.close();
  await until('the other leads', () => nodes[1].node.status().leader === nodes[1].node.status().id);
  rewrite({ limits: { b: { per: '1h', limit: 2 }, a: hourly(1), c: hourly(3) } });
  await becomes(nodes[1].rules, { ...edited, limits: { a: hourly(10), c: hourly(3) } });
  await nodes[1].node.close();
  rewrite({ limits: { a: hourly(4), b: hourly(2) } });
  const later = await join();
  await becomes(later.rules, { ...edited, limits: { a: hourly(4) } });
  const { versions } = await later.call('listRuleVersions');
  expect(versions.map(({ source }) => source).join()).toBe('file,file,edit,edit,edit,edit,edit,file');
  expect(versions[0].what).toContain('ended 1 of the edits');
  expect((await later.call('getRules')).edited.map(({ name }) => name)).toEqual(['b', 'db', '', 'site']);
});

test('the merged rules are checked, whether an edit or the file would break them', async () => {
  const { nodes, rewrite } = await cluster(1);
  const [node] = nodes;
  await edit(node, 'breakers.db', { limit: 'b' });
  await expect(edit(node, 'limits.b', undefined, 2)).rejects.toThrow(/INVALID_ARGUMENT: breakers.db.limit/);
  await expect(node.call('setOverride', { rule: 'a', key: '__proto__', text: 'limit: 1' })).rejects.toThrow('reserved');
  await expect(node.call('setOverride', { rule: 'constructor', text: 'limit: 1' })).rejects.toThrow('unknown rule');
  rewrite({ limits: { a: hourly(5) } });
  const problems = async () => (await node.call('getStatus')).problems;
  await becomes(problems, [expect.stringContaining('clashes with the edits of breakers.db')]);
  expect(node.rules().limits).toEqual(base.limits);
  await edit(node, 'breakers.db', undefined, 2);
  await becomes(node.rules, { limits: { a: hourly(5) } });
  expect(await problems()).toEqual([]);
});

test('of edits at once to one rule one wins, and edits to different keys all land', async () => {
  const { nodes } = await cluster(3);
  for (const [id, ifVersion] of [['limits.a', 1], ['limits.b']] as const) {
    const results = await Promise.allSettled(nodes.map((node, i) => edit(node, id, hourly(10 + i), ifVersion)));
    const winner = results.findIndex((result) => result.status === 'fulfilled');
    expect(results.filter((_, i) => i !== winner)).toMatchObject(Array(2).fill({ reason: { code: status.ABORTED } }));
    for (const node of nodes) await becomes(() => node.rules().limits[id.at(-1)], hourly(10 + winner));
  }
  await expect(nodes[0].call('applyRules', { text: JSON.stringify(base) })).rejects.toThrow('limits.a has an edit');

  const keys = Array.from({ length: MAX_HISTORY + 5 }, (_, i) => `key${i}`);
  await Promise.all(keys.map((key, i) => nodes[i % 3].call('setOverride', { rule: 'a', key, text: 'limit: 3' })));
  await becomes(() => Object.keys(nodes[0].rules().limits.a.overrides).sort(), keys.sort());
  const last = 3 + keys.length;
  await nodes[0].call('setOverride', { rule: 'a', key: 'key0' });
  const { versions } = await nodes[0].call('listRuleVersions');
  expect(versions.length).toBeLessThanOrEqual(MAX_HISTORY + 2);
  expect(versions.slice(0, MAX_HISTORY).map(({ version }) => version)).toEqual(
    Array.from({ length: MAX_HISTORY }, (_, i) => last + 1 - i),
  );
});

test('large rules are read in a thread, which names their faults too', async () => {
  const [node] = (await cluster(1)).nodes;
  const overrides = Object.fromEntries(Array.from({ length: 4000 }, (_, i) => [`tenant${i}`, { limit: i }]));
  const text = JSON.stringify({ limits: { a: { ...hourly(1), overrides } } });
  await node.call('applyRules', { text });
  expect(node.rules()).toEqual(JSON.parse(text));
  await expect(node.call('setOverride', { rule: 'a', key: 'k', text: 'per: soon' })).rejects.toThrow(
    /INVALID_ARGUMENT: limits.a.overrides.k.per/,
  );
});

test('the stored form of edits and history is read', async () => {
  const fixture = JSON.parse(readFileSync('test/fixtures/edits-1.json', 'utf8'));
  for (const [key, record] of Object.entries(fixture.records))
    await store.put(`old/${key}`).value(JSON.stringify(record));
  const { nodes, rewrite } = await cluster(1, { limits: { ...base.limits, c: hourly(3) } }, 'old');
  const [node] = nodes;
  await becomes(() => node.rules().limits, { ...fixture.records.rules.rules.limits, c: hourly(3) });
  rewrite({ limits: { a: hourly(5) } });
  await becomes(node.rules, { limits: { a: { ...fixture.records.rules.rules.limits.a, limit: 5 } } });
  await node.call('rollBackRules', { version: 1 });
  expect(node.rules()).toEqual(base);
});

const tenants = (count, limit = 9) =>
  Object.fromEntries(Array.from({ length: count }, (_, i) => [`t.${i}`, { limit }]));
const limitA = (limit, overrides) => ({ limits: { a: { ...hourly(limit), overrides } } });
const override = ({ call }, key, spec?) => call('setOverride', { rule: 'a', key, text: JSON.stringify(spec) ?? '' });

test('overrides set or removed by API outlast a new default, and end when the file changes that one', async () => {
  const filed = { kept: { limit: 2 }, removed: { limit: 3 }, constructor: { limit: 4 } };
  const { nodes, join, rewrite } = await cluster(1, limitA(1, filed));
  for (const [key, spec] of Object.entries(tenants(60))) await override(nodes[0], key, spec);
  await override(nodes[0], 'removed');
  await override(nodes[0], 'constructor', { limit: 40 });
  // The next node has never seen the old file, and the history no longer holds it.
  await nodes[0].node.close();
  rewrite(limitA(5, { ...filed, kept: { limit: 20 } }));
  const node = await join();
  const edited = { ...tenants(60), kept: { limit: 20 }, constructor: { limit: 40 } };
  await becomes(node.rules, limitA(5, edited));

  const changed = { 't.7': { limit: 70 }, removed: { limit: 30 } };
  rewrite(limitA(5, changed));
  await becomes(node.rules, limitA(5, { ...tenants(60), ...changed }));
  await node.call('rollBackRules', {});
  rewrite(limitA(6, changed));
  await becomes(node.rules, limitA(6, edited));

  rewrite({ limits: { b: hourly(1) } });
  await becomes(node.rules, { limits: { b: hourly(1) } });
  expect((await node.call('getRules')).edited).toEqual([]);
});

test("an applied default outlasts the file's change of an override, and a rule that the file takes up keeps its own", async () => {
  const { nodes, rewrite } = await cluster(1, limitA(1, tenants(1)));
  const [node] = nodes;
  const added = { ...hourly(2), overrides: tenants(2) };
  await node.call('applyRules', { text: JSON.stringify({ limits: { ...limitA(7, tenants(1)).limits, b: added } }) });
  rewrite({ limits: { ...limitA(1, tenants(1, 8)).limits, b: hourly(3) } });
  await becomes(node.rules, { limits: { ...limitA(7, tenants(1, 8)).limits, b: { ...added, limit: 3 } } });
  const all = { limits: { ...limitA(7, tenants(1, 8)).limits, b: { ...added, limit: 3 } } };
  rewrite(all);
  await becomes(async () => (await node.call('getRules')).edited, []);
  expect(node.rules()).toEqual(all);
});

/** Stores what release 0.1 does for a file and its edits, with no history. */
async function storeReleased(namespace, file, rules) {
  const edits = { 'limits.a': digest(file.limits.a) };
  const record = { format: 1, rules, edits, version: 70, file: digest(JSON.stringify(checkRules(file))) };
  await store.put(`${namespace}/rules`).value(JSON.stringify(record));
}

test.each([
  ['no overrides', undefined, undefined, tenants(60)],
  ['one changed and one removed by API', tenants(2, 1), tenants(2, 1), tenants(1)],
  ['overrides that it changes too', tenants(1, 1), { new: { limit: 1 } }, tenants(3)],
])('overrides that release 0.1 stored outlast a new default, in a file with %s', async (_, before, after, inForce) => {
  const namespace = `released${clusters++}`;
  await storeReleased(namespace, limitA(1, before), limitA(1, inForce));
  const [node] = (await cluster(1, limitA(5, after), namespace)).nodes;
  await becomes(node.rules, limitA(5, { ...inForce, ...(after && 'new' in after && after) }));
});

test('a node that has the file under such a record completes it, so that later files merge exactly', async () => {
  await storeReleased('completed', limitA(1, tenants(2, 1)), limitA(1, { ...tenants(2, 1), api: { limit: 3 } }));
  const { nodes, join, rewrite } = await cluster(1, limitA(1, tenants(2, 1)), 'completed');
  expect((await nodes[0].call('getRules')).version).toBe(70);
  await nodes[0].node.close();
  rewrite(limitA(5, tenants(1, 2)));
  await becomes((await join()).rules, limitA(5, { ...tenants(1, 2), api: { limit: 3 } }));
});

test('overrides outlast a leader of release 0.1 that brings its old file back for a moment', async () => {
  const [node] = (await cluster(1, limitA(1, undefined), 'displaced')).nodes;
  await node.call('applyRules', { text: JSON.stringify(limitA(1, tenants(3))) });
  await node.node.close();
  const [newer] = (await cluster(1, limitA(5, undefined), 'displaced')).nodes;
  await becomes(newer.rules, limitA(5, tenants(3)));

  const { originals: _, ...first } = JSON.parse(await store.get('displaced/history/1').string());
  await store.put('displaced/history/3').value(await store.get('displaced/rules').string());
  await store.put('displaced/rules').value(JSON.stringify({ ...first, version: 4 }));
  await becomes(async () => (await newer.call('getRules')).version, 5);
  expect(newer.rules()).toEqual(limitA(5, tenants(3)));
});

test('a reset reaches clients that remember a refusal, and the owner while Redis is down', async () => {
  const { nodes } = await cluster(2);
  const weir = await stage.client(nodes[1].node.address);
  const forgot = [];
  const refunded = weir.refunded.bind(weir);
  weir.refunded = (...args) => {
    refunded(...args);
    forgot.push(weir.tryLocal(...args));
  };
  expect(await admitted(5, () => weir.acquire('b', 'k'))).toBe(2);
  await nodes[0].call('resetKey', { rule: 'b', key: 'k' });
  await becomes(() => forgot, [undefined]);
  expect(await admitted(5, () => weir.acquire('b', 'k'))).toBe(2);

  await redis.stop();
  for (const { call } of nodes) {
    expect(await call('resetKey', { rule: 'b', key: 'k' })).toMatchObject({ stored: false, silent: [] });
    expect(await call('inspectKey', { rule: 'b', key: 'k' })).toMatchObject({ remaining: 2, degraded: true });
    await until('it is admitted', async () => (await weir.acquire('b', 'k', { cost: 2 })).allowed);
  }
});

test('a new order of priorities is a change, by file, edit and rollback', async () => {
  const ordered = (...names) => ({ ...hourly(1), priorities: Object.fromEntries(names.map((name) => [name, '50%'])) });
  const { nodes, rewrite } = await cluster(1, { limits: { a: ordered('x', 'y') } });
  const [node] = nodes;
  const order = () => Object.keys(node.rules().limits.a.priorities);
  rewrite({ limits: { a: ordered('y', 'x') } });
  await becomes(order, ['y', 'x']);
  const { version } = await node.call('getRules');
  expect((await edit(node, 'limits.a', ordered('x', 'y'))).result.changes).toHaveLength(1);
  await becomes(order, ['x', 'y']);
  await node.call('rollBackRules', { version });
  await becomes(order, ['y', 'x']);
});
