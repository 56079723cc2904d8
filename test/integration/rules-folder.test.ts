import { mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import { embed } from '../../server/embed.js';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { scratchFolder } from '../rig/processes.js';
import { startEtcd, startRedis } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

const BAD = 'limits:\n  a: { limit: lots, per: 1h }';
const hourly = (limits) => ({
  limits: Object.fromEntries(Object.entries(limits).map(([name, limit]) => [name, { limit, per: '1h' }])),
});
const becomes = (read, value) => expect.poll(read, { timeout: 20_000, interval: 20 }).toEqual(value);
const saying = (pattern) => [expect.stringMatching(pattern)];

/** Null removes a file. */
function write(folder, files) {
  for (const [name, rules] of Object.entries(files)) {
    if (rules === null) rmSync(join(folder, name));
    else writeFileSync(join(folder, name), typeof rules === 'string' ? rules : JSON.stringify(rules));
  }
  return folder;
}

const teams = () => write(scratchFolder(), { 'a.yaml': hourly({ a: 1 }), 'b.yml': hourly({ b: 1 }) });

async function start(options) {
  const node = await stage.node(options);
  const { call } = stage.keep(adminClient(node.address));
  const limits = () => Object.fromEntries(Object.entries(node.status().rules.limits).map(([k, v]) => [k, v.limit]));
  const problems = async () => (await call('getStatus')).problems.filter((text) => text.includes('rules file'));
  return { node, call, limits, problems };
}

test('a bad file keeps its last good rules, while others are changed, added and removed', async () => {
  const rules = write(teams(), { '.a.yaml.swp': '\0', 'a.yaml~': BAD, '#a.yaml#': BAD, 'README.md': '# Ours' });
  symlinkSync('nobody@host.1', join(rules, '.#a.yaml'));
  const { limits, problems } = await start({ rules });
  write(rules, { 'a.yaml': BAD, 'b.yml': hourly({ b: 2 }), 'c.json': hourly({ c: 1 }) });
  await becomes(limits, { a: 1, b: 2, c: 1 });
  await becomes(problems, saying(/a\.yaml:2: limits.a.limit must be/));
  write(rules, { 'b.yml': null });
  await becomes(limits, { a: 1, c: 1 });
  write(rules, { 'a.yaml': hourly({ a: 3 }) });
  await becomes(limits, { a: 3, c: 1 });
  await becomes(problems, []);
  write(rules, { 'a.yaml': null, 'c.json': null });
  await becomes(problems, saying(/no .yaml/));
});

test('a name that stands twice stays with the file that had it, and may move', async () => {
  const rules = write(teams(), { 'c.yaml': hourly({ c: 1 }) });
  const { limits, problems } = await start({ rules });
  write(rules, { 'a.yaml': hourly({ a: 2, b: 7 }), 'b.yml': hourly({ b: 2 }) });
  await becomes(limits, { a: 1, b: 2, c: 1 });
  await becomes(problems, saying(/limits.b is in both \S+a\.yaml and \S+b\.yml/));
  write(rules, { 'b.yml': 'limits: {}', 'c.yaml': hourly({ c: 2, a: 9 }) });
  await becomes(limits, { a: 2, b: 7, c: 1 });
});

test("a file may name another's rule, and a change that breaks that, or an edit, is refused alone", async () => {
  const rules = write(teams(), { 'c.yaml': { breakers: { db: { limit: 'a' } } } });
  const { limits, problems, call } = await start({ rules });
  write(rules, { 'a.yaml': null, 'b.yml': hourly({ b: 2 }) });
  await becomes(limits, { a: 1, b: 2 });
  await becomes(problems, saying(/a\.yaml: breakers.db.limit names a, .*c\.yaml/));

  await call('editRule', { section: 'breakers', name: 'own', text: 'limit: b' });
  write(rules, { 'a.yaml': hourly({ a: 2 }), 'b.yml': hourly({ renamed: 1 }) });
  await becomes(limits, { a: 2, b: 2 });
  await becomes(problems, saying(/b\.yml: the file clashes with the edits of breakers.own/));
  const { version } = await call('getRules');
  await call('editRule', { section: 'breakers', name: 'own', ifVersion: version });
  await becomes(limits, { a: 2, renamed: 1 });
  await becomes(problems, []);
});

test('embed follows a ConfigMap, whose files are links that change together', async () => {
  const folder = scratchFolder();
  const mount = (name, limit) => {
    mkdirSync(join(folder, name));
    write(join(folder, name), { 'a.yaml': hourly({ a: limit }) });
    symlinkSync(name, join(folder, '..data_tmp'));
    renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
  };
  mount('..2026_01', 1);
  symlinkSync('..data/a.yaml', join(folder, 'a.yaml'));
  const weir = stage.keep(await embed(folder));
  expect((await weir.peek('a')).remaining).toBe(1);
  mount('..2026_02', 2);
  await becomes(async () => (await weir.peek('a')).remaining, 2);
});

test('a check and a first start name every fault', async () => {
  const rules = teams();
  expect(await runWeir(['rules', 'check', rules])).toMatchObject({ code: 0, output: expect.stringMatching('OK: 2') });
  write(rules, { 'c.yaml': hourly({ b: 1 }), 'd.yaml': BAD });
  const faults = /d\.yaml:2.*limits.b is in both \S+b\.yml and \S+c\.yaml/s;
  expect(await runWeir(['rules', 'check', rules])).toMatchObject({ code: 1, output: expect.stringMatching(faults) });
  await expect(embed(rules)).rejects.toThrow(faults);
  await expect(start({ rules })).rejects.toThrow(faults);
});

test('a lone node that restarts with a bad file has its last good rules', async () => {
  const options = { rules: teams(), state: join(scratchFolder(), 'state') };
  await (await start(options)).node.close();
  write(options.rules, { 'a.yaml': BAD, 'b.yml': hourly({ b: 2 }) });
  await becomes((await start(options)).limits, { a: 1, b: 2 });
});

test('a move from one file to a folder that has a bad file removes no rules', async () => {
  const state = join(scratchFolder(), 'state');
  const { node, call } = await start({ rules: hourly({ a: 1, b: 1 }), state });
  await call('setOverride', { rule: 'a', key: 'k', text: 'limit: 9' });
  await node.close();
  await expect(start({ rules: write(teams(), { 'a.yaml': BAD }), state })).rejects.toThrow(/a\.yaml:2/);
  expect((await start({ rules: teams(), state })).node.status().rules.limits.a.overrides).toEqual({ k: { limit: 9 } });
});

test('a node of a cluster has them too, with their edits, also if etcd is down when it starts', async () => {
  const [etcd, redis] = await Promise.all([startEtcd(), startRedis()]);
  const rules = write(teams(), { 'a.yaml': { ...hourly({ a: 1 }), breakers: { db: { failures: 1 } } } });
  const options = { rules, etcd: etcd.url, redis: redis.url };
  const first = await start(options);
  await first.call('setOverride', { rule: 'a', key: 'k', text: 'limit: 9' });
  await first.call('editRule', { section: 'breakers', name: 'db', text: 'failures: 5' });
  await first.node.close();
  write(rules, { 'a.yaml': BAD, 'b.yml': hourly({ b: 2 }) });
  await etcd.stop();
  const early = await start(options);
  await etcd.start();
  const late = await start(options);
  for (const { limits, problems } of [early, late]) {
    await becomes(limits, { a: 1, b: 2 });
    await becomes(problems, saying(/a\.yaml:2/));
  }
  write(rules, { 'a.yaml': { ...hourly({ a: 4 }), breakers: { db: { failures: 1 } } } });
  await becomes(late.limits, { a: 4, b: 2 });
  expect(late.node.status().rules).toMatchObject({
    limits: { a: { overrides: { k: { limit: 9 } } } },
    breakers: { db: { failures: 5 } },
  });
}, 60_000);
