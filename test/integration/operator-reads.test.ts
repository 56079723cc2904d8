import fc from 'fast-check';
import { afterEach, expect, test } from 'vitest';
import { findPage } from '../../core/text/search.js';
import { boundedKey, keyOfEntries, ROOT, ruleNameOf, withValue } from '../../server/config/envoy/names.js';
import { readableKey } from '../../server/config/envoy/readable.js';
import { storedKey } from '../../server/config/envoy/typed-keys.js';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { envoyCaller } from '../rig/envoy.js';
import { folderWith, users } from '../rig/envoy-config.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { accessFile, CALLERS, secretOf } from '../rig/teams.js';

const TEN = { limit: 10, per: '1h' };
const HOUR = 3_600_000;
const stage = new Stage();

afterEach(() => stage.close());

const ruleOf = (...levels) => ['shop', ...levels].reduce(ruleNameOf, ROOT);
const keyOf = (...values) => boundedKey(values.reduce(withValue, ''));

test.each([
  [ruleOf('user'), keyOf('alice'), 'user=alice'],
  [ruleOf('tier_free', 'a b', 'path_/api/*'), keyOf('', '1:x', 'path_/api/x'), 'tier_free, a b=1:x, path_/api/x'],
  [ruleOf('user', 'ip'), keyOf('a, ip=b', '::1'), 'user="a, ip=b", ip=::1'],
  [`${ruleOf()}/@own`, `10/1s/${keyOfEntries([{ key: 'user', value: 'a=b' }])}`, 'user=a=b (10/1s)'],
  [ruleOf('user'), keyOf('x'.repeat(300)), keyOf('x'.repeat(300))],
  ['api', '5:alice', '5:alice'],
])('under %s, the key %s reads %s, and either names it', (rule, key, text) => {
  expect([readableKey(rule, key), storedKey(rule, text), storedKey(rule, key)]).toEqual([text, key, key]);
});

test('any Envoy key is named by what is shown for it', () => {
  const value = fc.string({ unit: fc.constantFrom(...'a1:,= "\\\n'), maxLength: 6 });
  const rule = ruleOf('user', 'ip');
  fc.assert(fc.property(value, value, (a, b) => storedKey(rule, readableKey(rule, keyOf(a, b))) === keyOf(a, b)));
  expect(() => storedKey(rule, 'alice')).toThrow('the key needs a value for each of user, ip');
});

test("the CLI shows and takes Envoy's keys as they were sent", async () => {
  const node = await stage.node({ envoyConfig: folderWith(users(5)) });
  const rule = ruleOf('user');
  const weir = async (...args) => (await runWeir([...args, '--address', node.address])).output;
  const entries = [{ key: 'user', value: 'alice' }];
  await stage.keep(envoyCaller(node.address, '')).grpc({ domain: 'shop', descriptors: [{ entries }] });
  await stage.keep(adminClient(node.address)).call('pauseKey', { rule, key: 'alice', ms: HOUR });
  const [inspected, usage] = await Promise.all([weir('keys', 'inspect', rule, 'user=alice'), weir('usage', rule)]);
  expect(inspected).toMatch(/Key +user=alice\n.*Used +1\n.*Paused for/s);
  expect(usage).toMatch(/^user=alice +1 +5/m);
  expect(await weir('bans', 'lift', 'user=alice')).toMatch(/^Lifted:.*user +user=alice/s);
});

test('a page of a list in no order is that of the sorted list', () => {
  const order = (a, b) => a - b;
  fc.assert(
    fc.property(
      fc.array(fc.nat(50), { size: 'medium' }),
      fc.nat(30),
      fc.integer({ min: 1, max: 9 }),
      (items, offset, size) => {
        const query = { search: '', offset, size };
        expect(findPage(items, String, query, order)).toEqual(findPage(items.toSorted(order), String, query));
      },
    ),
  );
});

test("a team's pages of bans and its differences of versions hold nothing of another's", async () => {
  const access = accessFile({ shop: { read: 'shop' } });
  const node = await stage.node({ rules: { limits: { bank: TEN, shop: TEN } }, access, adminToken: secretOf('admin') });
  const call = (token, name, request) => CALLERS.HTTP(node, token, name, request);
  for (const rule of ['bank', 'shop']) {
    for (const key of ['c', 'a', 'b']) await call('admin', 'pauseKey', { rule, key, ms: HOUR });
    await call('admin', 'setOverride', { rule, key: 'vip', text: 'limit: 99' });
  }
  const lastPage = { bans: [{ rule: 'shop', key: 'c' }], total: 3, offset: 2 };
  expect(await call('shop', 'listBans', { pageSize: 2, offset: 50 })).toMatchObject(lastPage);
  expect(await call('shop', 'listBans', { search: 'bank' })).toMatchObject({ bans: [], total: 0 });
  expect((await call('shop', 'compareRuleVersions', { from: 1, to: 3 })).rules).toMatchObject([
    { name: 'shop', fields: [{ path: 'limits.shop.overrides.vip', before: '', after: '{"limit":99}' }] },
  ]);
  await expect(call('shop', 'compareRuleVersions', { from: 1, to: 9 })).rejects.toThrow('has no version 9');
});

test("every node tells a contended key's shares and queue, on each plan", async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  stage.keep({ close: () => Promise.all([redis.stop(), etcd.stop()]) });
  const provider = { limit: 60, per: '1m', priorities: { paid: '90%', batch: '10%' }, plans: { pro: { limit: 61 } } };
  const options = { rules: { limits: { provider } }, redis: redis.url, etcd: etcd.url };
  const nodes = await Promise.all([stage.node(options), stage.node(options)]);
  const weir = await stage.client(nodes[0].address);
  await weir.acquire('provider', 'model', { cost: 60, tenant: 'acme', priority: 'paid' });
  for (const flow of [
    { tenant: 'acme', priority: 'paid' },
    { tenant: 'acme', priority: 'paid' },
    { tenant: 'lab', priority: 'batch', plan: 'pro' },
  ]) {
    weir.acquire('provider', 'model', { ...flow, cost: 50, maxWaitMs: 600_000 }).catch(() => {});
  }
  for (const node of nodes) {
    const admin = stage.keep(adminClient(node.address));
    const line = async () => (await admin.call('inspectKey', { rule: 'provider', key: 'model' })).line;
    await until('all three wait', async () => (await line())?.waiters === 3);
    expect(await line()).toMatchObject({
      queued: 150,
      shares: [
        { tenant: 'acme', priority: 'paid', plan: '', waiters: 2, queued: 100 },
        { tenant: 'lab', priority: 'batch', plan: 'pro', waiters: 1, queued: 50 },
      ],
    });
  }
  const { output } = await runWeir(['keys', 'inspect', 'provider', 'model', '--address', nodes[1].address]);
  expect(output).toMatch(/Waiting +3 calls, for 150 tokens.*\nacme +paid +\S+ +\d+\/s +2 +100\n/s);
});
