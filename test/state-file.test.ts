import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { adminClient } from './rig/admin.js';
import { runWeir } from './rig/cli.js';
import { scratchFolder } from './rig/processes.js';
import { rulesFile, spawnNode, until } from './rig/servers.js';
import { Stage } from './rig/stage.js';

const rules = { limits: { a: { limit: 1, per: '1h' }, b: { limit: 2, per: '1h' } } };
const override = { rule: 'a', key: 'acme', text: 'limit: 9' };
const stage = new Stage();
afterAll(() => stage.close());

async function lone(state) {
  const node = await stage.node({ rules, state });
  return { node, call: stage.keep(adminClient(node.address)).call };
}

test('by default each node on a rules file keeps its own edits through kill -9, and writes nothing before', async () => {
  const file = rulesFile({ ...rules, breakers: { db: {} } });
  const [node, other] = await Promise.all([spawnNode('--rules', file), spawnNode('--rules', file)]);
  const weir = (on, ...args) => runWeir([...args, '--address', on.address]);
  await weir(node, 'breakers', 'open', 'db');
  expect(readdirSync(dirname(file))).toEqual(['weir.yaml']);
  await Promise.all([node, other].map((on, i) => weir(on, 'rules', 'override', 'a', 'acme', '--limit', `${7 + i}`)));
  await node.stop();
  await node.start();
  const { call } = stage.keep(adminClient(node.address));
  expect(await call('inspectKey', override)).toMatchObject({ limit: 7, overridden: true });
  expect((await call('listBreakers')).breakers).toMatchObject([{ state: 'forced-open' }]);
  expect((await call('listRuleVersions')).versions).toMatchObject([{ source: 'edit' }, { source: 'file' }]);
  expect(readdirSync(dirname(file)).sort()).toEqual(
    ['weir.yaml', ...[node, other].map(({ address }) => `weir.yaml.${address.split(':')[1]}.state`)].sort(),
  );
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
