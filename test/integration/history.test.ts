// History through real nodes, stores and commands.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { sumsOf } from '../../server/stats/counts.js';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { scratchFolder } from '../rig/processes.js';
import { command, startRedisCluster } from '../rig/redis-topologies.js';
import { rulesFile, spawnNode, startCluster, startRedis, until } from '../rig/servers.js';
import { admitted, Stage } from '../rig/stage.js';
import { accessFile, CALLERS, secretOf } from '../rig/teams.js';

const stage = new Stage();
afterAll(() => stage.close());

const RULES = {
  limits: {
    api: { limit: 10, per: '1h', mode: 'exact' },
    trial: { limit: 2, per: '1h', shadow: true },
    login: { limit: 1, per: '1h', lockout: { for: '10m' } },
  },
  breakers: { db: { window: '1h' } },
};
const adminOf = (node) => stage.keep(adminClient(node.address)).call;
const refuse = (node, refused, key = 'acme', rule = 'api') =>
  stage.plain(node.address).report({ usage: [{ rule, refused, keys: [{ key, refused }] }] });
const refusedIn = async (node, method = 'getHistory') => sumsOf((await adminOf(node)(method)).total).refused;
const told = ({ events }) => events.map(({ kind, action }) => `${kind} ${action}`).reverse();
const historyKeys = (redis) => command(redis, 'keys', '*history*') as Promise<string[]>;

describe.concurrent('history', () => {
  test('outlasts every node of a cluster, in the live view too, and tells who did what', async () => {
    const cluster = await startCluster(RULES, 2, '--store-timeout', '5s');
    const [first, second] = cluster.nodes;
    await Promise.all([refuse(first, 2000), refuse(second, 400)]);
    expect(await adminOf(first)('getHistory')).toMatchObject({ mostRefusedKeys: [{ refused: 2400 }], lateNodes: [] });
    const edit = await runWeir([
      'rules',
      'override',
      'api',
      'acme',
      '--limit=50',
      '--user',
      'ops',
      '--address',
      first.address,
    ]);
    expect(edit).toMatchObject({ code: 0 });
    await until('both have saved their live view', async () => {
      const list = (await historyKeys(cluster.redis)).filter((key) => key.includes(':live'));
      return list.length === 3;
    });

    await second.stop('SIGKILL');
    expect(await refusedIn(first, 'getStats')).toBe(2400);
    await until('the loss is told', async () => told(await adminOf(first)('getHistory')).includes('node lost'));
    await refuse(first, 7);
    await first.stop('SIGTERM');
    await first.start();
    const history = await adminOf(first)('getHistory');
    expect(history.mostRefusedKeys).toMatchObject([{ key: 'acme', refused: 2407 }]);
    expect(told(history).filter((event) => !/degraded|recovered/.test(event))).toEqual([
      ...['node started', 'node started', 'rule changed', 'node lost', 'node stopped', 'node started'],
    ]);
    expect(history.events.find(({ kind }) => kind === 'rule')).toMatchObject({
      ...{ rule: 'api', version: 2 },
      ...{ author: expect.stringMatching(/^ops /), cause: expect.stringContaining('acme') },
    });
    await until('the last second is over', async () => (await refusedIn(first, 'getStats')) === 2407);
    await cluster.stop();
  });

  test("is on a lone node's disk, until it is turned off", async () => {
    const options = { rules: RULES, state: join(scratchFolder(), 'state') };
    const before = await stage.node(options);
    await refuse(before, 5);
    await before.close();
    const after = await stage.node(options);
    expect(await refusedIn(after)).toBe(5);
    await until('the live view has it', async () => (await refusedIn(after, 'getStats')) === 5);
    await after.close();

    const off = await stage.node({ ...options, historyMs: 0 });
    await refuse(off, 5);
    expect(await adminOf(off)('getHistory')).toMatchObject({ retentionMs: 0, rules: [], events: [] });
    expect(await runWeir(['top', '--since', '1h', '--address', off.address])).toMatchObject({
      code: 1,
      output: expect.stringContaining('history is turned off'),
    });
    await off.close();
    expect(readdirSync(`${options.state}.history`)).toEqual([]);
  });

  test('stays in memory where the disk cannot be written', async () => {
    const state = join(scratchFolder(), 'missing', 'state');
    const node = await stage.node({ rules: RULES, state });
    await refuse(node, 5);
    expect([await refusedIn(node), existsSync(`${state}.history`)]).toEqual([5, false]);
  });

  test('works on a Redis Cluster under the ACL for counters, and is not taken for usage', async () => {
    const { url, primaries } = await startRedisCluster();
    const allowed =
      'eval evalsha del scan info time get mget getrange setrange setex append strlen expire cluster asking';
    const rights = ['on', '>secret', '~weir:*', ...allowed.split(' ').map((name) => `+${name}`)];
    for (const primary of primaries) await command(primary, 'acl', 'setuser', 'weir', ...rights);
    const options = { rules: RULES, redis: url.replace('//', '//weir:secret@') };
    const before = await stage.node(options);
    await admitted(12, () => stage.plain(before.address).acquire({ checks: [{ rule: 'api', key: 'acme' }] }));
    await before.close();
    const after = await stage.node(options);
    for (const sinceMs of [-3_600_000, -30 * 86_400_000]) {
      const { busiestKeys } = await adminOf(after)('getHistory', { sinceMs });
      expect(busiestKeys).toMatchObject([{ key: 'acme', allowed: 10, refused: 2 }]);
    }
    expect((await adminOf(after)('listUsage', { rule: 'api' })).usage).toMatchObject([{ key: 'acme' }]);
  });

  test('waits out a hung Redis, and then has each count once', async () => {
    const redis = await startRedis();
    const node = await stage.node({ rules: RULES, redis: redis.url, storeTimeoutMs: 200 });
    const call = adminOf(node);
    await refuse(node, 1);
    await until('it is stored', async () => (await refusedIn(node).catch(() => 0)) === 1);
    redis.signal('SIGSTOP');
    await refuse(node, 10);
    await expect(call('getHistory')).rejects.toThrow(/cannot read the history/);
    await refuse(node, 100);
    redis.signal('SIGCONT');
    await until('the outage is told', () =>
      call('getHistory').then(
        (history) => history.lateNodes.length === 0 && told(history).includes('node recovered'),
        () => false,
      ),
    );
    expect(await refusedIn(node)).toBe(111);
  });

  test("names a Redis that dies during a call in plain words, not the driver's", async () => {
    const redis = await startRedis();
    const node = await stage.node({ rules: RULES, redis: redis.url, storeTimeoutMs: 5000 });
    const call = adminOf(node);
    redis.signal('SIGSTOP');
    const acquiring = stage.plain(node.address).acquire({ checks: [{ rule: 'api', key: 'acme' }] });
    const reading = call('getHistory', { untilMs: -600_000 }).catch((error) => error.message);
    await call('getStats');
    await redis.stop('SIGKILL');
    await acquiring;
    for (const text of [await reading, (await call('getStatus')).problems.join()]) {
      expect(text).toContain('Redis is down');
      expect(text).not.toMatch(/maxRetries|enableOffline/);
    }
  });

  test('that is already in Redis is cut to a shorter retention', async () => {
    const redis = await startRedis();
    const options = { rules: RULES, redis: redis.url };
    const before = await stage.node(options);
    await stage
      .plain(before.address)
      .report({ usage: [0, 5].map((hours) => ({ rule: 'api', refused: 1, ageMs: hours * 3_600_000 })) });
    await before.close();
    const hours = async () => (await historyKeys(redis)).filter((key) => key.includes('counts.1h'));
    expect(await hours()).toHaveLength(2);
    const after = await spawnNode('--rules', rulesFile(RULES), '--redis', redis.url, '--history', '2 hours');
    await until('the older hour is deleted', async () => (await hours()).length === 1);
    expect(await command(redis, 'ttl', (await hours())[0])).toBeLessThanOrEqual(3 * 3600);
    expect(await adminOf(after)('getHistory')).toMatchObject({ retentionMs: 7_200_000 });
    await expect(stage.node({ rules: RULES, historyMs: 1e12 })).rejects.toThrow('--history must be from 1m to 31d');
  });

  test('tells of breakers, bans and pauses once each, with cause and author', async () => {
    const node = await stage.node({ rules: RULES });
    const [call, plain] = [adminOf(node), stage.plain(node.address)];
    const login = { rule: 'login', key: 'mallory' };
    await plain.report({
      client: 'a',
      sequence: 1,
      outcomes: [{ breaker: { name: 'db' }, failures: 100, streak: 100 }],
    });
    await until('it trips', async () => (await call('listBreakers')).breakers[0].state === 'open');
    await call('setBreaker', { breaker: { name: 'db', key: '' }, state: 'closed' });
    for (let i = 0; i < 2; i++) await plain.acquire({ checks: [login] });
    await call('liftBan', login);
    await plain.report({ pauses: [{ rule: 'api', key: 'a', ms: 60_000 }] });
    await call('pauseKey', { rule: 'api', key: 'b', ms: 120_000 });
    await call('resetKey', { rule: 'api', key: 'c' });
    const { events } = await call('getHistory', { kinds: ['breaker', 'ban', 'pause', 'key'] });
    const lines = events.map(
      ({ action, rule, key, author, cause }) => `${rule}:${key} ${action}${author && ' by someone'}: ${cause}`,
    );
    expect(lines.sort()).toEqual([
      'api:a paused: for 1m, as a client asked',
      'api:b paused by someone: for 2m',
      'api:c reset by someone: it had used 0',
      'db: closed by someone: it was open',
      expect.stringMatching(/^db: open: .*fail/),
      'login:mallory banned: for 10m, since it went over its limit',
      expect.stringMatching(/^login:mallory lifted by someone: .* was left$/),
    ]);
  });

  test.each(['gRPC', 'HTTP'])("gives a team its own rules' figures, totals and events, over %s", async (port) => {
    const ten = { limit: 10, per: '1h' };
    const node = await stage.node({
      rules: { limits: { 'shop/api': ten, 'bank/api': ten } },
      adminToken: secretOf('admin'),
      access: accessFile({ shop: { read: ['shop/*'] } }),
    });
    const admin = (name, request?) => CALLERS.gRPC(node, 'admin', name, request);
    const usage = ['shop/api', 'bank/api'].map((rule) => ({
      rule,
      refused: 3,
      keys: [{ key: `${rule} key`, refused: 3 }],
    }));
    await admin('report', { usage });
    await admin('applyRules', { text: 'limits: { shop/api: { limit: 1, per: 1h }, bank/api: { limit: 2, per: 1h } }' });
    const own = await CALLERS[port](node, 'shop', 'getHistory');
    expect(JSON.stringify(await admin('getHistory'))).toContain('bank/api key');
    expect(JSON.stringify(own)).not.toContain('bank');
    expect(sumsOf(own.total).refused).toBe(3);
    expect(own).toMatchObject({ ruleCount: 1, eventCount: 1, events: [{ rule: 'shop/api' }], marks: [{ count: 1 }] });
    await expect(CALLERS[port](node, 'shop', 'getHistory', { rule: 'bank/api' })).rejects.toThrow(/permission-denied/);
  });

  test("a team's total has the requests that met another's rule first, once each", async () => {
    const rules = ['edge', 'shop/api', 'shop/user'];
    const node = await stage.node({
      rules: { limits: Object.fromEntries(rules.map((rule) => [rule, { limit: 10, per: '1h' }])) },
      adminToken: secretOf('admin'),
      access: accessFile({ shop: { read: ['shop/*'] } }),
    });
    const usage = rules.map((rule, i) => ({ rule, allowed: 5, duplicates: { allowed: i > 0 ? 5 : 0 } }));
    await CALLERS.gRPC(node, 'admin', 'report', { usage });
    const allowed = async (token, method) => sumsOf((await CALLERS.gRPC(node, token, method)).total).allowed;
    await until('the second is over', async () => (await allowed('admin', 'getStats')) === 5);
    expect([await allowed('shop', 'getStats'), await allowed('shop', 'getHistory')]).toEqual([5, 5]);
  });

  test("weir top dates a rule's refusals to the minute", async () => {
    const node = await stage.node({ rules: RULES });
    await stage.plain(node.address).report({ usage: [{ rule: 'api', refused: 9, ageMs: 20 * 60_000 }] });
    const { output } = await runWeir(['top', '--since', '2h', '--address', node.address]);
    const [, from, to] = /^api .*\d:(\d\d) to .*\d:(\d\d)/m.exec(output).map(Number);
    expect((to - from + 60) % 60).toBe(1);
  });

  test("shows in weir top, with a client's heavy keys within 5%, and keys as text", async () => {
    const node = await stage.node({ rules: RULES });
    const weir = await stage.client(node.address);
    const hostile = '\x1b[2Jevil\nline';
    for (let round = 0; round < 6; round++) {
      await admitted(1200, (i) =>
        weir.acquire('api', i % 3 === 0 ? 'acme' : i % 12 === 1 ? hostile : `user-${round}-${i}`),
      );
    }
    for (let i = 0; i < 9; i++) await weir.acquire('trial', 'globex');
    await weir.close();
    const top = (...flags) => runWeir(['top', '--address', node.address, ...flags]);
    const history = JSON.parse((await top('--since', '20 minutes ago', '--json')).output);
    expect(history.mostRefusedKeys.map(({ key }) => key)).toEqual(['acme', hostile]);
    for (const [i, count] of [2390, 590].entries())
      expect(Math.abs(history.mostRefusedKeys[i].refused / count - 1)).toBeLessThan(0.05);

    const { output } = await top('--since', '1h');
    expect(output).toMatch(/^api +4,220 +2,980 +0 +0 +41\.4% +.*\d\d:\d\d to /m);
    expect(output).toMatch(/WOULD BE REFUSED\nglobex +trial +9 +7\n/);
    expect(output).toContain('"\\u001b[2Jevil\\nline"');
    expect(output).toMatch(/node started/);
    expect((await top('--since', '2h', '--until', '1h')).output).toContain('No checks in that time.');
    expect(await top('--since', 'soon')).toMatchObject({ code: 1, output: expect.stringContaining('--since takes') });
  });
});
