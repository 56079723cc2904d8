import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { BACKDATE, counterId, step } from '../../core/limits/step.js';
import { adminClient } from '../rig/admin.js';
import { loneEngine } from '../rig/engine.js';
import { freePort } from '../rig/processes.js';
import { TcpProxy } from '../rig/proxy.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { admitted, leased, Stage } from '../rig/stage.js';
import { accessFile, CALLERS } from '../rig/teams.js';

const rules = {
  limits: {
    login: { limit: 5, per: '1h', lockout: { for: '2h' } },
    plain: { limit: 5, per: '1h' },
    bucket: { limit: 5, per: '1h', burst: 5 },
    monthly: { limit: 5, resets: 'monthly' },
    optimistic: { limit: 5, per: '1h', mode: 'optimistic' },
    busy: { limit: 1_000_000, per: '1h' },
    pool: { concurrency: 1 },
  },
};
const stage = new Stage();
let servers: { redis: string; etcd: string };
beforeAll(async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  servers = { redis: redis.url, etcd: etcd.url };
});
afterAll(() => stage.close());

describe.each(['a lone node', 'a cluster'])('on %s', (kind) => {
  let [nodes, weir, far] = [];
  beforeAll(async () => {
    const lone = kind === 'a lone node';
    nodes = lone
      ? Array(2).fill(await stage.node({ rules }))
      : await Promise.all([0, 1].map(() => stage.node({ ...servers, rules })));
    await until('they have met', () => nodes.every((node) => node.status().members.length === (lone ? 1 : 2)));
    [weir, far] = await Promise.all(nodes.map((node) => stage.client(node.address)));
  });

  const WAYS = {
    sdk: (rule, key) => weir.reset(rule, key),
    grpc: async (rule, key) => (await stage.plain(nodes[0].address).report({ resets: [{ rule, key }] })).reset[0],
    async http(rule, key) {
      const body = JSON.stringify({ resets: [{ rule, key }] });
      return (await (await fetch(`http://${nodes[0].httpAddress}/v1/report`, { method: 'POST', body })).json())
        .reset[0];
    },
    admin: async (rule, key) =>
      (await stage.keep(adminClient(nodes[0].address)).call('resetKey', { rule, key })).stored,
  };

  test.each(Object.keys(WAYS))('a reset by %s clears usage and lockouts on every node', async (way) => {
    const unary = stage.plain(nodes[1].address);
    for (const rule of ['login', 'plain', 'bucket', 'monthly', 'optimistic']) {
      const ask = () => unary.acquire({ checks: [{ rule, key: way }] });
      expect(await admitted(8, ask)).toBe(5);
      expect(await WAYS[way](rule, way)).toBe(true);
      expect([rule, await admitted(8, ask)]).toEqual([rule, 5]);
    }
  });

  test('clients hear of it, unless the key was barely used', async () => {
    const follow = vi.spyOn(far, 'follow');
    const heard = () => follow.mock.calls.flatMap(([{ resetKey, bans = [] }]) => [resetKey ?? [], bans].flat());
    await weir.reset('login', 'unused');
    await weir.acquire('login', 'once');
    await far.acquire('plain', 'once');
    // This refusal would be remembered if the key had used more.
    expect((await far.acquire('plain', 'once', { cost: 5 })).allowed).toBe(false);
    await Promise.all([weir.reset('login', 'once'), weir.reset('plain', 'once')]);
    expect((await far.acquire('plain', 'once', { cost: 5 })).allowed).toBe(true);
    expect((await far.peek('login', 'once')).remaining).toBe(5);

    await admitted(6, () => far.acquire('plain', 'spent'));
    await weir.reset('plain', 'spent');
    await until('it has heard', () => heard().length > 0);
    expect(heard()).toMatchObject([{ rule: 'plain', key: 'spent' }]);
    expect((await far.acquire('plain', 'spent')).allowed).toBe(true);
  });

  test('the client that resets is served at once, and gives up its lease', async () => {
    await admitted(6, () => weir.acquire('login', 'own'));
    await weir.reset('login', 'own');
    expect(await admitted(5, () => weir.acquire('login', 'own'))).toBe(5);
    await leased(weir, 'busy', 'own');
    await weir.reset('busy', 'own');
    expect(weir.tryLocal('busy', 'own')).toBeUndefined();
  });

  test('bad input is named, and resets nothing', async () => {
    await expect(weir.reset('missing', 'k')).rejects.toMatchObject({ code: 'unknown-rule' });
    await expect(weir.reset('login', 7)).rejects.toThrow('key must be a string');
    await expect(weir.reset('pool')).rejects.toThrow('limits concurrency');
    await weir.acquire('plain', 'kept');
    const resets = ['plain', 'pool'].map((rule) => ({ rule, key: 'kept' }));
    await expect(stage.plain(nodes[0].address).report({ resets })).rejects.toThrow('limits concurrency');
    expect((await weir.peek('plain', 'kept')).remaining).toBe(4);
  });
});

test('with no node, or with Redis down, a reset answers that it is not confirmed', async () => {
  expect(await (await stage.early(`127.0.0.1:${await freePort()}`)).reset('login', 'k')).toBe(false);
  const node = await stage.node({ rules, redis: `redis://127.0.0.1:${await freePort()}`, storeTimeoutMs: 1000 });
  const weir = await stage.client(node.address);
  expect(await admitted(6, () => weir.acquire('login', 'k'))).toBe(5);
  expect(await weir.reset('login', 'k')).toBe(false);
  await until('the node has forgotten it all the same', async () => (await weir.acquire('login', 'k')).allowed);
});

test("a limited token resets its own rules' keys, and no others", async () => {
  const node = await stage.node({ rules, access: accessFile({ signin: { use: ['login'] }, all: { use: ['*'] } }) });
  const spend = async (rule) =>
    (await CALLERS.HTTP(node, 'all', 'acquire', { checks: [{ rule, key: 'k', cost: 5 }] })).allowed;
  const reset = (rule) => CALLERS.HTTP(node, 'signin', 'report', { resets: [{ rule, key: 'k' }] });
  await Promise.all([spend('login'), spend('plain')]);
  expect(await reset('login')).toEqual({ reset: [true] });
  await expect(reset('plain')).rejects.toThrow('permission-denied');
  expect([await spend('login'), await spend('plain')]).toEqual([true, false]);
});

test("a calendar quota keeps its last period's figure", async () => {
  const engine = await loneEngine(stage, rules);
  const limit = engine.view.rules.limitFor('monthly', 'k');
  const [, start] = limit.calendar.around(Date.now());
  await engine.client.acquire('monthly', 'k', { cost: 4 });
  await engine.store.apply([step(limit, 'k', BACKDATE, 3, Date.now() - start + 86_400_000)]);
  expect(await engine.client.reset('monthly', 'k')).toBe(true);
  const { used, entries } = engine.memory.table.get(counterId('monthly', 'k'));
  expect([used, entries[2]]).toEqual([0, 3]);
});

test('a node that has gone silent does not hold a reset up, and the answer says so', async () => {
  const port = await freePort();
  const proxy = stage.keep(await TcpProxy.open(port));
  const shared = { ...servers, namespace: 'silent', rules, storeTimeoutMs: 500 };
  const node = await stage.node(shared);
  await stage.node({ ...shared, listen: `127.0.0.1:${port}`, advertise: proxy.address });
  await until('they have met', () => node.status().members.length === 2);
  const weir = await stage.client(node.address);
  await weir.acquire('plain', 'k', { cost: 5 });
  proxy.cut();
  expect(await weir.reset('plain', 'k')).toBe(false);
  await until('Redis has it all the same', async () => (await weir.peek('plain', 'k')).remaining === 5);
  proxy.mend();
});
