import { copyFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { ALGORITHMS } from '../../core/limits/limit.js';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { freePort, scratchFolder } from '../rig/processes.js';
import { rulesFile, spawnNode, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';

const rules = { limits: { a: { limit: 1, per: '1h' }, b: { limit: 2, per: '1h' } } };
const override = { rule: 'a', key: 'acme', text: 'limit: 9' };
const stage = new Stage();
afterAll(() => stage.close());

async function lone(state) {
  const node = await stage.node({ rules, state });
  return { node, call: stage.keep(adminClient(node.address)).call };
}

test('by default each node on a rules file keeps its own edits through kill -9', async () => {
  const file = rulesFile({ ...rules, breakers: { db: {} } });
  const [node, other] = await Promise.all([spawnNode('--rules', file), spawnNode('--rules', file)]);
  const weir = (on, ...args) => runWeir([...args, '--address', on.address]);
  await weir(node, 'breakers', 'open', 'db');
  await Promise.all([node, other].map((on, i) => weir(on, 'rules', 'override', 'a', 'acme', '--limit', `${7 + i}`)));
  await node.stop();
  await node.start();
  const { call } = stage.keep(adminClient(node.address));
  expect(await call('inspectKey', override)).toMatchObject({ limit: 7, overridden: true });
  expect((await call('listBreakers')).breakers).toMatchObject([{ state: 'forced-open' }]);
  expect((await call('listRuleVersions')).versions).toMatchObject([{ source: 'edit' }, { source: 'file' }]);
  expect(
    readdirSync(dirname(file))
      .filter((name) => /\.(yaml|state)$/.test(name))
      .sort(),
  ).toEqual(['weir.yaml', ...[node, other].map(({ address }) => `weir.yaml.${address.split(':')[1]}.state`)].sort());
});

test('a node runs where it cannot write, and there an edit fails and changes nothing', async () => {
  const { node, call } = await lone(join(scratchFolder(), 'missing', 'state'));
  await expect(call('setOverride', override)).rejects.toThrow(/FAILED_PRECONDITION: cannot store .*ENOENT.*--state/);
  expect(node.status().rules).toEqual(rules);
  expect((await call('listRuleVersions')).versions).toHaveLength(1);
});

test("a node does not write over another's state file", async () => {
  const state = join(scratchFolder(), 'state');
  const [first, second] = [await lone(state), await lone(state)];
  await first.call('setOverride', override);
  await expect(second.call('setOverride', { ...override, key: 'other' })).rejects.toThrow('another process');
  await second.node.close();
  expect(readFileSync(state, 'utf8')).toContain('acme');
});

test('format 1 is read, and later changes are added to it', async () => {
  const state = join(scratchFolder(), 'state');
  copyFileSync('test/fixtures/edits-1.json', state);
  const { node, call } = await lone(state);
  expect(node.status().rules.limits.a.overrides).toEqual({ acme: { limit: 9 } });
  expect(JSON.parse((await call('getRules', { version: 1 })).rules)).toEqual(rules);
  await call('editRule', { section: 'breakers', name: 'db', text: '{}' });
  await call('setBreaker', { breaker: { name: 'db', key: '' }, state: 'forced-open' });
  await until('it is saved', () => readFileSync(state, 'utf8').includes('forced-open'));
});

test.each([
  ['{"format":2}', 'stored in format 2'],
  ['{"form', 'cannot read the state file'],
])('the file %s stops the start and is left alone', async (text, cause) => {
  const state = join(scratchFolder(), 'state');
  writeFileSync(state, text);
  await expect(lone(state)).rejects.toThrow(cause);
  expect(readFileSync(state, 'utf8')).toBe(text);
});

const monthly = Object.fromEntries(ALGORITHMS.map((algorithm) => [algorithm, { algorithm, limit: 1000, per: '30d' }]));

test.each(['SIGTERM', 'SIGKILL'])('usage, resets, breakers and bans outlast %s, with no edit first', async (signal) => {
  const ban = { after: 2, within: '1h', for: '1h' };
  const policies = { site: { trustedProxies: 'none', limits: [{ rule: 'a', by: 'ip', ban }] } };
  const file = rulesFile({ limits: { ...monthly, ...rules.limits }, breakers: { db: {} }, policies });
  const node = await spawnNode('--rules', file);
  const state = `${file}.${node.address.split(':')[1]}.state`;
  const before = await stage.client(node.address);
  const admin = stage.keep(adminClient(node.address));
  await before.acquire('b', 'forgiven');
  await until('it is saved', () => readFileSync(`${state}.counters`).includes('b:forgiven'));
  await admin.call('resetKey', { rule: 'b', key: 'forgiven' });
  for (const rule of ALGORITHMS) await before.acquire(rule, 'acme', { cost: 990 });
  await admin.call('setBreaker', { breaker: { name: 'db', key: '' }, state: 'forced-open' });
  await until('it is banned', async () => {
    await before.gate({ method: 'GET', path: '/', address: '192.0.2.1', header: () => undefined });
    return (await admin.call('listBans')).bans.length > 0;
  });
  await before.acquire('b', 'last');
  await before.close();
  if (signal === 'SIGKILL') {
    await until('it is saved', () => readFileSync(`${state}.counters`).includes('b:last'));
    await until('it is saved', () => existsSync(state) && readFileSync(state, 'utf8').includes('192.0.2.1'));
  }
  await node.stop(signal);
  await node.start();
  const after = await stage.client(node.address);
  for (const rule of ALGORITHMS) expect((await after.peek(rule, 'acme')).remaining).toBe(10);
  expect(await admitted(3, () => after.acquire('b', 'forgiven'))).toBe(2);
  expect(await admitted(3, () => after.acquire('b', 'last'))).toBe(1);
  const { call } = stage.keep(adminClient(node.address));
  expect((await call('listBreakers')).breakers).toMatchObject([{ state: 'forced-open' }]);
  expect((await call('listBans')).bans).toMatchObject([{ rule: 'a', key: '192.0.2.1' }]);
  // The lock of a killed node is taken at once.
  await call('setOverride', { ...override, rule: 'b' });
});

test('usage that ran out under the old rules file still counts under the one that the node restarts with', async () => {
  const state = join(scratchFolder(), 'state');
  const limits = (per) => ({ a: { limit: 10, per }, b: rules.limits.b });
  const node = await stage.node({ rules: { limits: limits('200ms') }, state });
  await stage.keep(adminClient(node.address)).call('setOverride', { ...override, rule: 'b' });
  const before = await stage.client(node.address);
  await before.acquire('a', 'k', { cost: 8 });
  await before.close();
  await node.close();
  // The old period must end while there is no node to ask.
  await elapse(300);
  const after = await stage.client((await stage.node({ rules: { limits: limits('1h') }, state })).address);
  await after.acquire('a', 'a new key, which sweeps');
  expect((await after.peek('a', 'k')).remaining).toBe(2);
});

test('the counters of a Redis outage are kept too', async () => {
  const options = { rules, state: join(scratchFolder(), 'state'), redis: `redis://127.0.0.1:${await freePort()}` };
  for (const expected of [2, 0]) {
    const node = await stage.node({ ...options, storeTimeoutMs: 200 });
    const weir = await stage.client(node.address);
    expect(await admitted(3, () => weir.acquire('b', 'k'))).toBe(expected);
    await weir.close();
    await node.close();
  }
});
