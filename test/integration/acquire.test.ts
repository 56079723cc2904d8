import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import type { Weir } from '../../client/index.js';
import type { WeirNode } from '../../server/index.js';
import type { PlainClient } from '../rig/grpc.js';
import { metric, startRedis, until } from '../rig/servers.js';
import { admitted, leased, Stage } from '../rig/stage.js';

const limits = {
  one: { limit: 1, per: '1h' },
  ten: { limit: 10, per: '1h', overrides: { acme: { limit: 20 }, banned: { limit: 0 } } },
  five: { limit: 5, per: '1h', burst: 5 },
  busy: { limit: 1000, per: '1s', burst: 1000 },
  trial: { limit: 2, per: '1h', shadow: true },
};

describe.each(['memory', 'Redis'])('counting in %s', (store) => {
  const stage = new Stage();
  let node: WeirNode;
  let weir: Weir;
  let plain: PlainClient;
  const left = async (rule, key) => (await weir.peek(rule, key)).remaining;

  beforeAll(async () => {
    node = await stage.node({ rules: { limits }, redis: store === 'Redis' ? (await startRedis()).url : undefined });
    weir = await stage.client(node.address);
    plain = stage.plain(node.address);
  });
  afterAll(() => stage.close());

  test('a key is admitted up to its limit, then told when to return', async () => {
    expect(await weir.acquire('ten', 'a', { cost: 9 })).toMatchObject({
      allowed: true,
      remaining: 1,
      retryAfterMs: 0,
      degraded: false,
    });
    expect(await plain.acquire({ checks: [{ rule: 'ten', key: 'a' }] })).toMatchObject({ allowed: true, remaining: 0 });
    const refusal = await weir.acquire('ten', 'a');
    expect(refusal).toMatchObject({ allowed: false, reason: 'over-limit', rule: 'ten', key: 'a' });
    expect(refusal.retryAfterMs).toBeGreaterThan(3_000_000);
    expect(await plain.acquire({ checks: [{ rule: 'ten', key: 'a' }] })).toMatchObject({
      allowed: false,
      reason: 'over-limit',
    });
  });

  test('calls of one turn are decided in order, across batches', async () => {
    const decisions = await Promise.all(Array.from({ length: 3000 }, () => weir.acquire('ten', 'turn')));
    expect(decisions.map((d) => d.allowed).lastIndexOf(true)).toBe(9);
    expect(decisions.filter((d) => d.allowed)).toHaveLength(10);
  });

  test('an override applies to its key alone', async () => {
    expect(await admitted(30, () => weir.acquire('ten', 'acme'))).toBe(20);
    expect(await admitted(30, () => weir.acquire('ten', 'Acme'))).toBe(10);
    expect(await weir.acquire('ten', 'banned')).toMatchObject({ allowed: false, retryAfterMs: undefined });
  });

  test('keys are text, whatever they hold', async () => {
    const keys = ['', 'a:b', '{a}', 'a\r\nFLUSHALL', '\0', '__proto__', '水🌊', '水'.repeat(1024)];
    expect(await admitted(2 * keys.length, (i) => weir.acquire('one', keys[i % keys.length]))).toBe(keys.length);
  });

  test('a full batch of the longest keys is decided in the store', async () => {
    const request = (i) => Array.from({ length: 63 }, (_, j) => ({ rule: 'one', key: `${i} ${j}`.padEnd(1024, '水') }));
    const decisions = await Promise.all([0, 1, 2].map((i) => weir.acquireAll(request(i))));
    expect(decisions.map((d) => [d.allowed, d.degraded])).toEqual(Array(3).fill([true, false]));
  });

  test('a user over their own limit leaves the site-wide limit untouched', async () => {
    const checks = [
      { rule: 'ten', key: 'site' },
      { rule: 'one', key: 'user' },
    ];
    expect(await admitted(20, () => weir.acquireAll(checks))).toBe(1);
    expect(await weir.acquireAll(checks)).toMatchObject({ allowed: false, rule: 'one', key: 'user' });
    expect(await plain.acquire({ checks })).toMatchObject({ allowed: false, rule: 'one', key: 'user' });
    expect(await left('ten', 'site')).toBe(9);
  });

  test('a key named twice in a request is charged twice or not at all', async () => {
    const twice = (cost) =>
      weir.acquireAll([
        { rule: 'ten', key: 'twice', cost },
        { rule: 'ten', key: 'twice', cost },
      ]);
    expect((await twice(6)).allowed).toBe(false);
    expect((await weir.acquire('ten', 'twice', { cost: 6 })).allowed).toBe(true);
    expect((await twice(2)).allowed).toBe(true);
    expect(await left('ten', 'twice')).toBe(0);
  });

  test('a leased check keeps its tokens when another check refuses', async () => {
    await weir.acquire('one', 'spent');
    await leased(weir, 'busy', 'mixed');
    const checks = [
      { rule: 'busy', key: 'mixed' },
      { rule: 'one', key: 'spent' },
    ];
    expect(await weir.acquireAll(checks)).toMatchObject({ allowed: false, rule: 'one' });
    // The refusal is remembered now, so all of this happens in one turn and no renewal can come between.
    await until('a lease outlasts a flood of refusals', async () => {
      await weir.acquire('one', 'spent');
      const before = await leased(weir, 'busy', 'mixed');
      const flood = admitted(2000, () => weir.acquireAll(checks));
      const after = weir.tryLocal('busy', 'mixed');
      expect(await flood).toBe(0);
      return after?.allowed && after.remaining === before.remaining - 1;
    });
  });

  test('a peek charges nothing', async () => {
    expect(await admitted(5, () => weir.peek('one', 'peek'))).toBe(5);
    expect(await plain.acquire({ checks: [{ rule: 'one', key: 'peek' }], peek: true })).toMatchObject({
      allowed: true,
      remaining: 1,
    });
    expect((await weir.acquire('one', 'peek')).allowed).toBe(true);
    expect((await weir.peek('one', 'peek')).allowed).toBe(false);
  });

  test('tryLocal leaves a cold key to the cluster, uncharged', async () => {
    expect(weir.tryLocal('ten', 'cold')).toBeUndefined();
    expect(await left('ten', 'cold')).toBe(10);
  });

  test('a refusal is remembered at its cost', async () => {
    await weir.acquire('ten', 'memo', { cost: 8 });
    await until('the refusal is remembered', async () => {
      expect((await weir.acquire('ten', 'memo', { cost: 5 })).allowed).toBe(false);
      return weir.tryLocal('ten', 'memo', { cost: 5 })?.allowed === false;
    });
    for (const cost of [4, 6]) expect(weir.tryLocal('ten', 'memo', { cost })).toBeUndefined();
    expect((await weir.acquire('ten', 'memo')).allowed).toBe(true);
  });

  test('a cost above the burst can never pass, even on a key that was just refused', async () => {
    const never = { allowed: false, reason: 'exceeds-capacity', retryAfterMs: undefined };
    expect(await weir.acquire('five', 'fresh', { cost: 10 })).toMatchObject(never);
    expect(await admitted(6, () => weir.acquire('five', 'fresh'))).toBe(5);
    expect(await weir.acquire('five', 'fresh', { cost: 10 })).toMatchObject(never);
  });

  test('a shadow rule reports and never refuses', async () => {
    const decisions = await Promise.all(Array.from({ length: 5 }, () => weir.acquire('trial', 'a')));
    expect(decisions.map((d) => d.allowed && d.reason)).toEqual(['allowed', 'allowed', 'shadow', 'shadow', 'shadow']);
    const shadowed = () => metric(node.httpAddress, 'weir_decisions_total{rule="trial",outcome="shadowed"');
    await until('the counts arrive', async () => (await shadowed()) === 3);
    expect(await metric(node.httpAddress, 'weir_decisions_total{rule="trial"')).toBe(5);
    const checks = [
      { rule: 'trial', key: 'a' },
      { rule: 'ten', key: 'beside' },
    ];
    expect(await weir.acquireAll(checks)).toMatchObject({ allowed: true, reason: 'shadow', rule: 'ten' });
    expect(await left('ten', 'beside')).toBe(9);
  });

  describe('settling', () => {
    test('down frees tokens at once, and only once', async () => {
      const decision = await weir.acquire('ten', 'down', { cost: 10 });
      expect((await weir.acquire('ten', 'down')).allowed).toBe(false);
      expect(await weir.settle(decision, 3)).toBe(true);
      await expect(weir.settle(decision, 0)).rejects.toThrow('already settled');
      expect(await weir.acquire('ten', 'down')).toMatchObject({ allowed: true, remaining: 6 });
    });

    test('up may go past the limit', async () => {
      await weir.settle(await weir.acquire('five', 'up'), 10);
      expect((await weir.acquire('five', 'up')).retryAfterMs).toBeGreaterThan(3_600_000);
    });

    test('a refusal or a peek has nothing to settle', async () => {
      for (const decision of [await weir.peek('ten', 'none'), await weir.acquire('ten', 'none', { cost: 11 })]) {
        await expect(weir.settle(decision, 5)).rejects.toThrow('nothing to settle');
      }
      expect(await left('ten', 'none')).toBe(10);
    });

    test('through Report counts once for each id', async () => {
      const { cost: charged, chargedAt } = await plain.acquire({ checks: [{ rule: 'ten', key: 'id', cost: 8 }] });
      const settlements = [{ rule: 'ten', key: 'id', charged, chargedAt, cost: 5, id: 'call-1' }];
      await Promise.all([1, 2, 3].map(() => plain.report({ settlements })));
      expect(await left('ten', 'id')).toBe(5);
    });
  });
});
