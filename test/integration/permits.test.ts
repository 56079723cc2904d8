import { pathToFileURL } from 'node:url';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { Weir } from '../../client/api.js';
import { Client } from '../../client/weir.js';
import { Rules } from '../../core/rules/rules.js';
import { MemoryStore } from '../../server/store/memory.js';
import { assetPath } from '../../server/support/assets.js';
import type { PlainClient } from '../rig/grpc.js';
import { freePort, Program } from '../rig/processes.js';
import { type Cluster, startCluster, startRedis, until } from '../rig/servers.js';
import { admitted, PATIENCE_MS, Stage } from '../rig/stage.js';

// Whatever comes back to a rule of an hour was released.
const limits = {
  jobs: { concurrency: 3, expiresAfter: '1h', overrides: { solo: { concurrency: 1 } } },
  brief: { concurrency: 2, expiresAfter: '3s' },
  trial: { concurrency: 1, expiresAfter: '1h', shadow: true },
  open: { concurrency: 1, onFailure: 'allow' },
  shut: { concurrency: 1, onFailure: 'deny' },
  rate: { limit: 1, per: '1h' },
};
const rules = { limits };
const wait = { maxWaitMs: PATIENCE_MS };
const take = (weir, count, rule, key) => Promise.all(Array.from({ length: count }, () => weir.permit(rule, key)));
const free = async (weir, rule, key) => (await weir.peek(rule, key, { cost: 0 })).remaining;

describe('on three nodes', () => {
  const stage = new Stage();
  let cluster: Cluster;
  let clients: Weir[];
  let plain: PlainClient[];
  beforeAll(async () => {
    cluster = await startCluster(rules, 3, '--store-timeout', '20s');
    clients = await Promise.all(cluster.nodes.map((node) => stage.client(node.address)));
    plain = cluster.nodes.map((node) => stage.plain(node.address));
  });
  afterAll(() => stage.close());

  test('clients together fill the limit and never pass it', async () => {
    let inFlight = 0;
    let most = 0;
    const call = async (weir) => {
      const permit = await weir.permit('jobs', 'busy', wait);
      expect(permit).toMatchObject({ allowed: true, degraded: false });
      most = Math.max(most, ++inFlight);
      await until('the limit has been reached', () => most >= 3);
      // It holds the permit for a round trip, in which a fourth call could wrongly pass.
      await free(weir, 'jobs', 'busy');
      inFlight--;
      await permit.release();
    };
    await Promise.all(Array.from({ length: 150 }, (_, i) => call(clients[i % 3])));
    expect(most).toBe(3);
    expect(await free(clients[0], 'jobs', 'busy')).toBe(3);
  });

  test('a release frees its own permit once, and a refusal is not remembered', async () => {
    const [a, b] = clients;
    const [first, second] = await take(a, 3, 'jobs', 'once');
    expect(first.chargedAt).toBe(second.chargedAt);
    const refusal = await b.permit('jobs', 'once');
    expect(refusal).toMatchObject({ allowed: false, reason: 'over-limit', retryAfterMs: 25 });
    await expect(a.settle(first, 0)).rejects.toThrow('release()');
    await Promise.all([first.release(), first.release(), refusal.release()]);
    await first.release();
    expect(await admitted(3, () => b.permit('jobs', 'once'))).toBe(1);
  });

  test('a release that is not awaited comes before the next call', async () => {
    for (let i = 0; i < 20; i++) {
      const permit = await clients[0].permit('jobs', 'solo');
      expect(permit.allowed).toBe(true);
      clients[0].peek('rate', 'other traffic');
      permit.release();
    }
  });

  test('costs, shadow rules, plain acquire and bad input', async () => {
    const [weir] = clients;
    const heavy = await weir.permit('jobs', 'cost', { cost: 2 });
    expect((await weir.permit('jobs', 'cost', { cost: 2 })).reason).toBe('over-limit');
    expect((await weir.permit('jobs', 'cost', { cost: 4, ...wait })).reason).toBe('exceeds-capacity');
    const decision = await weir.acquire('jobs', 'cost');
    await heavy.release();
    expect(await free(weir, 'jobs', 'cost')).toBe(2);
    await weir.settle(decision, 0);
    expect(await free(weir, 'jobs', 'cost')).toBe(3);
    const [real, shadowed] = await take(weir, 2, 'trial', '');
    expect([real.reason, shadowed.reason]).toEqual(['allowed', 'shadow']);
    await shadowed.release();
    expect(await free(weir, 'trial', '')).toBe(0);
    await expect(weir.permit('rate')).rejects.toThrow('needs a concurrency rule');
    await expect(weir.permit('nope')).rejects.toThrow('unknown rule');
  });

  test('a caller who gives up holds nothing, and close releases all, also those on their way', async () => {
    const weir = await stage.client(cluster.addresses);
    const stop = new AbortController();
    const abandoned = weir.permit('jobs', 'close', { signal: stop.signal });
    stop.abort(new Error('gone'));
    await expect(abandoned).rejects.toThrow('gone');
    await weir.permit('jobs', 'close');
    const late = weir.permit('jobs', 'close');
    await weir.close();
    expect((await late).allowed).toBe(true);
    await until('all are back', async () => (await free(clients[0], 'jobs', 'close')) === 3);
  });

  test.concurrent("a killed holder's permits come back", async () => {
    const script = `import { connect } from '${pathToFileURL(assetPath('dist/client/index.js'))}';
      const weir = await connect('${cluster.addresses}', { deadlineMs: 20000, connectTimeoutMs: 20000 });
      console.log((await weir.permit('brief', 'killed', { cost: 2 })).reason);
      setInterval(() => {}, 1000);`;
    const holder = await new Program(process.execPath, ['--input-type=module', '-e', script], /allowed/).start();
    expect((await clients[0].permit('brief', 'killed')).allowed).toBe(false);
    await holder.stop('SIGKILL');
    expect((await clients[0].permit('brief', 'killed', { cost: 2, ...wait })).allowed).toBe(true);
  });

  test.concurrent('a long call keeps its permit', async () => {
    const permits = await take(clients[1], 2, 'brief', 'long');
    expect((await clients[2].permit('brief', 'long', { maxWaitMs: 4500 })).allowed).toBe(false);
    await permits[0].release();
    expect(await free(clients[2], 'brief', 'long')).toBe(1);
  });

  test('gRPC callers renew and release through any node, and an id makes a repeat harmless', async () => {
    const check = { rule: 'jobs', key: 'grpc' };
    const { chargedAt } = await plain[0].acquire({ checks: [{ ...check, cost: 3 }] });
    const settle = async (node, fields) =>
      (await plain[node].report({ settlements: [{ ...check, charged: 1, chargedAt, ...fields }] })).chargedAt[0];
    const renewedAt = await settle(1, { cost: 1, renew: true, id: 'a' });
    expect(renewedAt).toBeGreaterThan(chargedAt);
    expect(await settle(2, { cost: 1, renew: true, id: 'a' })).toBe(0);
    expect((await plain[0].acquire({ checks: [check] })).allowed).toBe(false);
    for (const node of [1, 2]) await settle(node, { id: 'b' });
    expect(await free(clients[0], 'jobs', 'grpc')).toBe(1);
    const waiting = plain[0].acquire({ checks: [{ ...check, cost: 2 }], ...wait });
    await settle(2, { chargedAt: renewedAt });
    expect(await waiting).toMatchObject({ allowed: true, remaining: 0 });
    await expect(settle(0, { rule: 'rate', cost: 1, renew: true })).rejects.toThrow('needs a concurrency rule');
    await expect(settle(0, { renew: true })).rejects.toThrow('renew needs a cost');
  });

  test('without Redis, the owner counts permits and frees them', async () => {
    await cluster.redis.stop();
    const permits = (await Promise.all(clients.map((weir) => take(weir, 2, 'jobs', 'down')))).flat();
    expect(permits.filter((permit) => permit.allowed && permit.degraded)).toHaveLength(3);
    await permits.find((permit) => permit.allowed).release();
    expect(await admitted(6, (i) => clients[i % 3].permit('jobs', 'down'))).toBe(1);
  });
});

describe('in an outage', () => {
  const stage = new Stage();
  afterEach(() => stage.close());

  test('with no node, onFailure decides, held permits count, and releases free them', async () => {
    const node = await stage.node({ rules });
    const weir = await stage.client(node.address);
    const before = await weir.permit('jobs');
    await node.close();
    await until('the node is missed', async () => (await weir.peek('rate')).degraded);
    const during = await take(weir, 3, 'jobs', '');
    expect(during.map((permit) => permit.allowed)).toEqual([true, true, false]);
    await Promise.all([before.release(), during[0].release()]);
    await weir.settle(await weir.acquire('jobs'), 0);
    expect(await admitted(5, () => weir.permit('jobs'))).toBe(2);
    expect(await admitted(5, () => weir.permit('open'))).toBe(5);
    expect((await weir.permit('shut')).reason).toBe('unavailable');
  });

  test('a permit taken before the first contact counts once a node answers', async () => {
    const listen = `127.0.0.1:${await freePort()}`;
    const permit = await (await stage.early(listen)).permit('jobs');
    await stage.node({ rules, listen, redis: (await startRedis()).url });
    const other = await stage.client(listen);
    await until('it counts', async () => (await free(other, 'jobs', '')) === 2);
    await permit.release();
    expect(await free(other, 'jobs', '')).toBe(3);
  });

  test('settlements travel together, and a time is never quoted again after a lost answer', async () => {
    const store = stage.keep(new MemoryStore());
    const sent = [];
    const report = async ({ settlements }) => {
      if (settlements) sent.push(settlements);
      throw new Error('lost');
    };
    const weir = stage.keep(
      new Client({ down: false, apply: (steps) => store.apply(steps), report }, undefined, () => {}),
    );
    weir.setRules(new Rules({ limits: { a: { concurrency: 4, expiresAfter: '1s' } } }));
    const permits = await take(weir, 4, 'a', '');
    await Promise.all([permits[0].release(), permits[1].release()]);
    await until('two renewals were lost', () => sent.length >= 3);
    await weir.close();
    expect(sent[0].map((each) => each.cost)).toEqual([0, 0]);
    expect(sent.flat().filter((each) => each.chargedAt === permits[0].chargedAt)).toHaveLength(4);
  });
});
