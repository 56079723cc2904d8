import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { envoyCaller } from '../rig/envoy.js';
import { folderWith, users } from '../rig/envoy-config.js';
import { freePort, scratchFolder } from '../rig/processes.js';
import { buildReleasedNode, buildReleasedSdk } from '../rig/released.js';
import { rulesFile, startEtcd, startRedis, until } from '../rig/servers.js';
import { admitted, leased, PATIENCE_MS, Stage } from '../rig/stage.js';

const HOUR = 3_600_000;
const ban = { after: 1, within: '1m', for: '1h' };
const rules = {
  limits: {
    api: { limit: 100, per: '1000d', mode: 'exact' },
    busy: { limit: 10_000, per: '1s', burst: 10_000 },
    site: { limit: 100, per: '1d' },
  },
  policies: { site: { trustedProxies: 'none', limits: [{ rule: 'site', by: 'ip', ban }] } },
};
const stage = new Stage();
let servers: { redis: string; etcd: string };
beforeAll(async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  servers = { redis: redis.url, etcd: etcd.url };
});
afterAll(() => stage.close());

const post = async (node, method, body) =>
  (await fetch(`http://${node.httpAddress}/v1/${method}`, { method: 'POST', body: JSON.stringify(body) })).json();
const admin = (node) => stage.keep(adminClient(node.address));
const bansOf = async (node) => (await admin(node).call('listBans')).bans;
/** The reason, and the retry time in hours. */
const gist = ({ reason, retryAfterMs = 0 }) => [reason, Math.round(retryAfterMs / HOUR)];

describe.each(['a lone node', 'a cluster'])('on %s', (kind) => {
  let runs = 0;
  /** Gives a function that starts the nodes, on the same stores each time. */
  function starter() {
    const namespace = `pauses${runs++}`;
    const state = join(scratchFolder(), 'state.json');
    return async () => {
      if (kind === 'a lone node') return Array(2).fill(await stage.node({ rules, state }));
      const nodes = await Promise.all([0, 1].map(() => stage.node({ ...servers, namespace, rules })));
      await until('they have met', () => nodes.every((node) => node.status().members.length === 2));
      return nodes;
    };
  }

  test('a pause holds through every interface, outlasts the nodes, and is listed and lifted', async () => {
    const start = starter();
    let nodes = await start();
    const check = { rule: 'api', key: 'é'.repeat(500) };
    const { rule, key } = check;
    const far = await stage.client(nodes[1].address);
    await far.acquire(rule, key);
    expect((await post(nodes[0], 'report', { pauses: [{ ...check, ms: 2 * HOUR }] })).paused).toEqual([true]);
    const answers = [
      await far.acquire(rule, key),
      await stage.plain(nodes[1].address).acquire({ checks: [check] }),
      await post(nodes[1], 'acquire', { checks: [check], peek: true }),
    ];
    expect(answers.map(gist)).toEqual(Array(3).fill(['paused', 2]));
    await until('the client has heard', () => far.tryLocal(rule, key, { cost: 0 }) !== undefined);
    await Promise.all(nodes.map((node) => node.close()));
    expect(gist(await far.acquire(rule, key, { cost: 2 }))).toEqual(['paused', 2]);

    nodes = await start();
    const late = await stage.client(nodes[1].address);
    expect(gist(late.tryLocal(rule, key))).toEqual(['paused', 2]);
    expect(await bansOf(nodes[0])).toMatchObject([{ ...check, paused: true }]);
    expect(await admin(nodes[0]).call('liftBan', { key })).toMatchObject({ lifted: [check], stored: true });
    await until('the client has heard', () => late.tryLocal(rule, key) === undefined);
    expect(await late.acquire(rule, key)).toMatchObject({ allowed: true, used: 2 });
  });

  test('of pauses that nodes take at once the longest wins, before a reset and after it', async () => {
    const nodes = await starter()();
    const plains = nodes.map((node) => stage.plain(node.address));
    const keys = ['a', 'b', 'c', 'd'];
    for (const longest of [9, 3]) {
      const pausesAt = (node) =>
        keys.map((key, i) => ({ rule: 'api', key, ms: (i % 2 === node ? longest : 1) * HOUR }));
      await Promise.all(plains.map((plain, node) => plain.report({ pauses: pausesAt(node) })));
      const gists = () =>
        Promise.all(
          keys.flatMap((key) => plains.map((plain) => plain.acquire({ checks: [{ rule: 'api', key }] }).then(gist))),
        );
      expect(await gists()).toEqual(Array(8).fill(['paused', longest]));
      await plains[0].report({ resets: keys.map((key) => ({ rule: 'api', key })) });
      expect(await gists()).toEqual(Array(8).fill(['allowed', 0]));
    }
  });

  test('the released SDK loses its lease and is refused, and its refusals earn no ban', async () => {
    const nodes = await starter()();
    const old = stage.keep(await buildReleasedSdk().connect(nodes[1].address, { deadlineMs: PATIENCE_MS }));
    const weir = await stage.client(nodes[0].address);
    await leased(old, 'busy', 'k');
    await Promise.all([weir.pause('busy', 'k', HOUR), weir.pause('site', '192.0.2.1', HOUR)]);
    await until('its stock is gone', async () => (await admitted(50, () => old.acquire('busy', 'k'))) === 0);
    expect(gist(await old.acquire('busy', 'k'))).toEqual(['over-limit', 1]);
    const renewals = [{ rule: 'busy', key: 'k', demand: 100, cost: 1 }];
    const strikes = [{ rule: 'site', key: '192.0.2.1', count: 5 }];
    const { grants } = await stage.plain(nodes[1].address).report({ client: 'c', sequence: 1, renewals, strikes });
    expect(grants[0].tokens).toBe(0);
    expect((await bansOf(nodes[1])).map(({ paused }) => paused)).toEqual([true, true]);
  });
});

test('a client that reaches no node stops at once, and tells the first node that answers', async () => {
  const listen = `127.0.0.1:${await freePort()}`;
  const weir = await stage.early(listen);
  expect([await weir.pause('none', 'k', HOUR), await weir.pause('api', 'k', HOUR)]).toEqual([false, false]);
  expect(gist(await weir.acquire('api', 'k'))).toEqual(['paused', 1]);
  const node = await stage.node({ rules, listen });
  await until('the node has it', async () => (await bansOf(node)).length === 1);
  expect(await post(node, 'acquire', { checks: [{ rule: 'api', key: 'k' }] })).toMatchObject({ reason: 'paused' });
});

test('beside a node of the release, a pause is not confirmed, and is not taken for a ban', async () => {
  const namespace = 'mixed';
  const flags = ['--redis', servers.redis, '--etcd', servers.etcd, '--namespace', namespace];
  const old = await buildReleasedNode()('--rules', rulesFile(rules), ...flags);
  const node = await stage.node({ ...servers, namespace, rules });
  await until('they have met', () => node.status().members.length === 2);
  for (const [key, { address }] of Object.entries({ old, node })) {
    const weir = await stage.client(address);
    expect(await weir.pause('site', key, HOUR)).toBe(false);
    expect(await weir.acquire('site', key)).toMatchObject({ reason: 'paused', used: 0 });
  }
  expect(await bansOf(old)).toEqual([]);
});

test('Envoy is refused, and charged nothing even where refusals count', async () => {
  const node = await stage.node({ rules, envoyConfig: folderWith(users(5)), envoyChargeRefused: true });
  const envoy = stage.keep(envoyCaller(node.address, ''));
  const ask = () => envoy.grpc({ domain: 'shop', descriptors: [{ entries: [{ key: 'user', value: 'k' }] }] });
  await ask();
  const rule = '@envoy/shop/user';
  const [{ key }] = (await admin(node).call('listUsage', { rule })).usage;
  await admin(node).call('pauseKey', { rule, key, ms: HOUR });
  expect((await ask()).overallCode).toBe('OVER_LIMIT');
  expect(await admin(node).call('inspectKey', { rule, key })).toMatchObject({ used: 1, bannedMs: 0 });
});

test('a malformed report pauses nothing', async () => {
  const node = await stage.node({ rules });
  const good = { rule: 'api', key: 'k', ms: HOUR };
  for (const [bad, fault] of [
    [[{ rule: 'api', key: 'k' }], /ms must be a number/],
    [[{ ...good, ms: 25 * HOUR }], /from 0 to 86400000/],
    [[{ ...good, rule: 'none' }], /unknown rule/],
    [Array(64).fill(good), /the most is 64/],
  ] as const)
    await expect(stage.plain(node.address).report({ pauses: [good, ...bad] })).rejects.toThrow(fault);
  expect(await bansOf(node)).toEqual([]);
});

test('an operator pauses a key, sees it, and ends it by a reset', async () => {
  const { address } = await stage.node({ rules });
  const weir = (...args) => runWeir([...args, '--address', address]);
  expect(await weir('pause', 'api', 'k', '10 minutes')).toMatchObject({
    code: 0,
    output: expect.stringMatching(/is paused for 10m/),
  });
  const [list, inspect, bad] = await Promise.all([
    weir('bans', 'list'),
    weir('keys', 'inspect', 'api', 'k'),
    weir('pause', 'api', 'k', 'soon'),
  ]);
  expect(list.output).toMatch(/api +k .*\(paused\)/);
  expect(inspect.output).toMatch(/Paused for/);
  expect(inspect.output).not.toMatch(/Banned/);
  expect([bad.code, /duration/.test(bad.output)]).toEqual([1, true]);
  await admin({ address }).call('resetKey', { rule: 'api', key: 'k' });
  expect(await bansOf({ address })).toEqual([]);
});
