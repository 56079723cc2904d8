import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { scratchFolder } from '../rig/processes.js';
import { buildReleasedSdk } from '../rig/released.js';
import { startEtcd, startRedis, until } from '../rig/servers.js';
import { admitted, PATIENCE_MS, Stage } from '../rig/stage.js';

const HOUR = 3_600_000;
const rules = {
  limits: {
    login: { limit: 2, per: '10m', lockout: { for: '1h', max: '1d' } },
    brief: { limit: 1, per: '20ms', lockout: { for: '50ms', factor: 100, max: '1d' } },
    busy: { limit: 1000, per: '1s', burst: 1000, mode: 'leased', lockout: { for: '1h' } },
    other: { limit: 100, per: '1d' },
  },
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

describe.each(['a lone node', 'a cluster'])('on %s', (kind) => {
  let runs = 0;
  /** Gives a function that starts the nodes, on the same stores each time. */
  function starter() {
    const namespace = `lockouts${runs++}`;
    const state = join(scratchFolder(), 'state.json');
    return async () => {
      if (kind === 'a lone node') return Array(2).fill(await stage.node({ rules, state }));
      const nodes = await Promise.all([0, 1].map(() => stage.node({ ...servers, namespace, rules })));
      await until('they have met', () => nodes.every((node) => node.status().members.length === 2));
      return nodes;
    };
  }

  test('a lockout holds through every interface, outlasts the nodes, and is listed and lifted', async () => {
    const start = starter();
    let nodes = await start();
    const key = 'é'.repeat(500);
    const checks = [{ rule: 'login', key }];
    const [weir, far] = await Promise.all(nodes.map((node) => stage.client(node.address)));
    expect(await admitted(20, (i) => (i % 2 ? weir : far).acquire('login', key))).toBe(2);
    const answers = [
      await far.acquire('login', key),
      await stage.plain(nodes[1].address).acquire({ checks }),
      await post(nodes[1], 'acquire', { checks }),
    ];
    for (const { allowed, retryAfterMs } of answers) {
      expect([allowed, Math.round((10 * retryAfterMs) / HOUR)]).toEqual([false, 10]);
    }
    await until('the client has heard', () => far.tryLocal('login', key, { cost: 0 }) !== undefined);
    await Promise.all(nodes.map((node) => node.close()));
    const alone = await far.acquireAll([
      { rule: 'other', key },
      { rule: 'login', key, cost: 0 },
    ]);
    expect([alone.allowed, alone.retryAfterMs > 0.9 * HOUR, alone.checks[0].used]).toEqual([false, true, 0]);

    nodes = await start();
    const late = await stage.client(nodes[1].address);
    expect(late.tryLocal('login', key).retryAfterMs).toBeGreaterThan(0.9 * HOUR);
    expect(await bansOf(nodes[0])).toMatchObject(checks);
    expect(await admin(nodes[0]).call('liftBan', { key })).toMatchObject({ lifted: checks, stored: true });
    expect((await late.acquire('login', key)).allowed).toBe(true);
  });

  test('its growth outlasts the nodes too', async () => {
    const start = starter();
    const offend = async ([node]) => {
      const plain = stage.plain(node.address);
      const check = { rule: 'brief', key: '' };
      await until('any lockout is over', async () => (await plain.acquire({ checks: [check], peek: true })).allowed);
      const weir = await stage.client(node.address);
      return (await Promise.all([weir.acquire('brief'), weir.acquire('brief')]))[1].retryAfterMs;
    };
    const nodes = await start();
    expect(await offend(nodes)).toBeLessThanOrEqual(50);
    await Promise.all(nodes.map((node) => node.close()));
    expect(await offend(await start())).toBeGreaterThan(1000);
  });

  test('the released SDK is locked out, and gets no lease meanwhile', async () => {
    const [node] = await starter()();
    const old = stage.keep(await buildReleasedSdk().connect(node.address, { deadlineMs: PATIENCE_MS }));
    await until(
      'it is over its limit',
      async () =>
        (await admitted(50, () => old.acquire('busy', 'k', { cost: 20 }))) === 0 && (await bansOf(node)).length > 0,
    );
    const plain = stage.plain(node.address);
    await until(
      'the bucket is full again',
      async () => (await admin(node).call('inspectKey', { rule: 'busy', key: 'k' })).resetMs === 0,
    );
    expect(await admitted(100, () => old.acquire('busy', 'k'))).toBe(0);
    const renewals = [{ rule: 'busy', key: 'k', demand: 100, cost: 1 }];
    expect((await plain.report({ client: 'other', sequence: 1, renewals })).grants[0].tokens).toBe(0);
  });
});
