import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Report } from '../../client/connection/upstream.js';
import type { Weir } from '../../client/index.js';
import { LeaseTable } from '../../client/leases/lease-table.js';
import { Leases } from '../../client/leases/leases.js';
import { BUSY_CALLS, RecentCalls } from '../../client/leases/recent-calls.js';
import { LOCAL_ONLY } from '../../client/limits/check.js';
import { LimitState } from '../../client/limits/limit-state.js';
import { Limiter } from '../../client/limits/limiter.js';
import { DECLINED } from '../../core/leases/terms.js';
import { Rule } from '../../core/rules/rules.js';
import { systemClock } from '../../runtime/clock.js';
import type { WeirNode } from '../../server/index.js';
import type { PlainClient } from '../rig/grpc.js';
import { TcpProxy } from '../rig/proxy.js';
import { metric, startRedis, until } from '../rig/servers.js';
import { admitted, leased, Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';

const limits = {
  api: { limit: 1000, per: '1s', burst: 200 },
  // Deep enough to stay far from full, so that what is charged can be read back.
  deep: { limit: 100, per: '1s', burst: 1_000_000 },
  exact: { limit: 1000, per: '1s', burst: 1000, mode: 'exact' },
  log: { limit: 1000, per: '1s', algorithm: 'sliding-log' },
};
const stage = new Stage();
let node: WeirNode;
let weir: Weir;
let plain: PlainClient;

beforeAll(async () => {
  node = await stage.node({ rules: { limits }, redis: (await startRedis()).url });
  weir = await stage.client(node.address);
  plain = stage.plain(node.address);
});
afterAll(() => stage.close());

/** Reads a key's level with the refill taken out, on the store's own clock: one batch, so one instant. */
async function level(key) {
  const [{ remaining }, { chargedAt }] = await Promise.all([weir.peek('deep', key), weir.acquire('log', key)]);
  return remaining - chargedAt / 10;
}

async function halfEmpty(key) {
  await weir.acquire('deep', key, { cost: 500_000 });
  return level(key);
}

function renew(key, sequence, renewal) {
  const renewals = [{ rule: 'deep', key, demand: 100, cost: 1, ...renewal }];
  return plain.report({ client: 'holder', sequence, renewals }).then(({ grants }) => grants[0]);
}

test('exact mode and logs never lease', async () => {
  for (const rule of ['exact', 'log']) {
    for (let round = 0; round < 10; round++) {
      expect(await admitted(20, () => weir.acquire(rule, 'a'))).toBe(20);
      expect(weir.tryLocal(rule, 'a')).toBeUndefined();
    }
    expect((await renew('a', 1, { rule })).tokens).toBe(0);
  }
  expect(node.status().leasedKeys).toBe(0);
});

test('a busy key is decided locally, and loses its lease when it goes quiet', async () => {
  expect(await leased(weir, 'api', 'busy')).toMatchObject({ allowed: true, degraded: false });
  await until('the lease is given up', () => node.status().leasedKeys === 0);
  expect(weir.tryLocal('api', 'busy')).toBeUndefined();
});

test('a lease whose renewals outlast the bucket is given up, though the key stays busy', async () => {
  const proxy = stage.keep(await TcpProxy.open((await startRedis()).port));
  proxy.delayMs = 40;
  const rules = { limits: { small: { limit: 500, per: '1s', burst: 25 } } };
  const far = await stage.node({ rules, redis: `redis://${proxy.address}` });
  const client = await stage.client(far.address);
  const calls = [];
  const traffic = setInterval(() => calls.push(admitted(10, () => client.acquire('small', 'a'))), 10);
  try {
    await until('the key is leased', () => far.status().leasedKeys === 1);
    await until('the store decides it', () => far.status().leasedKeys === 0);
  } finally {
    clearInterval(traffic);
    await Promise.all(calls);
  }
});

test('one slow renewal is taken for a pause, but after two a holder refuses nothing by itself', () => {
  const rule = new Rule('small', { limit: 500, per: '1s', burst: 25 });
  const lease = new LeaseTable(systemClock, () => {}).open(rule.limitFor('a'), 'a', 0);
  const limitedAfter = (tripMs) => {
    lease.accept({ ...DECLINED, limited: true }, 0, tripMs);
    return lease.limited;
  };
  expect([1, 40, 1, 40, 40, 40, 1].map(limitedAfter)).toEqual([true, true, true, true, false, false, true]);
});

test('clients and plain callers together stay within the bound', async () => {
  const clients = await Promise.all([1, 2, 3].map(() => stage.client(node.address)));
  const calls = [
    ...clients.map((client) => () => client.acquire('api', 'shared')),
    () => plain.acquire({ checks: [{ rule: 'api', key: 'shared' }] }),
  ];
  const start = performance.now();
  const counts = await Promise.all(
    calls.map(async (call) => {
      let [allowed, offered] = [0, 0];
      for (; offered < 1000 || performance.now() - start < 1500; offered += 40) {
        allowed += await admitted(40, call);
        await elapse(5); // Paces the offered load.
      }
      return allowed;
    }),
  );
  const total = counts.reduce((a, b) => a + b);
  expect(total).toBeLessThanOrEqual(200 + (performance.now() - start));
  expect(total).toBeGreaterThan(200);
  expect(Math.min(...counts)).toBeGreaterThan(0);
});

test('close hands back the tokens that were not spent', async () => {
  // A stall can let the tokens expire before they are seen held, so such a run is made again.
  let round = 0;
  await until('a close leaves only the spent token charged', async () => {
    const key = `close ${round++}`;
    const before = await halfEmpty(key);
    const holder = await stage.client(node.address);
    await leased(holder, 'deep', key);
    const held = before - (await level(key));
    await holder.close();
    const charged = before - (await level(key));
    expect(charged).toBeGreaterThanOrEqual(0);
    return held > 5 && charged < 2;
  });
});

test('close hands back a grant that was still on its way', async () => {
  const rule = new Rule('api', limits.api as never);
  const sent = [];
  let arrive: () => void;
  const arrived = new Promise<void>((resolve) => (arrive = resolve));
  const report = async ({ renewals }: Report) => {
    sent.push(...renewals);
    await arrived;
    return { grants: [{ ...DECLINED, tokens: 30, ttlMs: 1000 }] };
  };
  const leases = new Leases({ down: false, apply: async () => [], report }, systemClock, {
    takeUsage: () => [],
    granted: () => {},
  });
  const table = new LeaseTable(systemClock, () => {});
  for (let i = 0; i < BUSY_CALLS; i++) leases.countCall(table, rule.base, 'k', 1);
  await until('the renewal has left', () => sent.length > 0);
  const closed = leases.close();
  arrive();
  await closed;
  expect(sent).toMatchObject([{ release: false }, { release: true, returned: 30, held: 0 }]);
});

/** An owner forgets a holder after a second, so a run that a stall stretched that far is made again. */
async function inOneLifetime(renewals) {
  for (;;) {
    const key = randomUUID();
    const before = await halfEmpty(key);
    const start = performance.now();
    const result = await renewals(key);
    if (performance.now() - start < 900) return { ...result, charged: before - (await level(key)) };
  }
}

test('a renewal sent twice is granted once and hands back once', async () => {
  const { tokens, grants, charged } = await inOneLifetime(async (key) => {
    const { tokens } = await renew(key, 1, {});
    const back = { demand: 0, returned: 10, held: tokens - 10 };
    return { tokens, grants: await Promise.all([renew(key, 1, {}), renew(key, 2, back), renew(key, 2, back)]) };
  });
  expect(tokens).toBeGreaterThan(10);
  expect(grants.map((grant) => grant.tokens)).toEqual([0, 0, 0]);
  expect(Math.abs(charged - (tokens - 10))).toBeLessThan(1);
});

test('a holder cannot hand back more than it leased and left unspent', async () => {
  const { charged } = await inOneLifetime(async (key) => {
    await renew(key, 1, {});
    for (const sequence of [2, 3]) await renew(key, sequence, { consumed: 5, returned: 100_000, release: true });
  });
  expect(Math.abs(charged - 5)).toBeLessThan(1);
});

test('admissions reported twice count once', async () => {
  const count = () => metric(node.httpAddress, 'weir_decisions_total{rule="exact",outcome="refused"');
  for (const sequence of [1, 1, 2])
    await plain.report({ client: 'echo', sequence, usage: [{ rule: 'exact', refused: 7 }] });
  expect(await count()).toBe(14);
});

test('the lease of a holder that died is forgotten', async () => {
  await renew('dead', 1, {});
  expect(node.status().leasedKeys).toBeGreaterThan(0);
  await until('its books are closed', () => node.status().leasedKeys === 0);
});

function declinedLimiter(limit) {
  const rule = new Rule('api', limit);
  const renewals = [];
  const report = async (sent: Report) => {
    renewals.push(...(sent.renewals ?? []));
    return { grants: sent.renewals?.map(() => DECLINED) };
  };
  const state = stage.keep(new LimitState({ down: false, apply: async () => [], report }, undefined, systemClock));
  state.setRules({ limits: new Map([['api', rule]]) });
  return { limiter: new Limiter(state, systemClock), renewals };
}

test('a cost above the burst opens no lease, and no second one', async () => {
  const { limiter, renewals } = declinedLimiter({ limit: 1e6, per: '1s', burst: 20_000 });
  for (const key of ['busy', 'greedy']) {
    for (let i = 0; i < 5; i++) limiter.decide([{ rule: 'api', key, cost: key === 'busy' ? 1 : 30_000 }], LOCAL_ONLY);
    for (let i = 0; i < 100; i++) limiter.decide([{ rule: 'api', key, cost: 30_000 }], LOCAL_ONLY);
  }
  await limiter.state.close();
  expect(renewals.map(({ key }) => key)).toEqual(['busy']);
});

test.each([
  ['five calls in half a second earn a lease', 100, 0, true],
  ['not on a bucket that holds less than a second', 20, 0, false],
  ['nor in a client that makes very many calls', 100, 10_000, false],
])('%s', (_, burst, otherCalls, earned) => {
  const rule = new Rule('api', { limit: 100, per: '1s', burst });
  const start = performance.now();
  const [recent, local] = [new RecentCalls(systemClock), new Map()];
  let calls = 0;
  for (let ms = 0; ms < 500; ms += 100) {
    recent.age(start + ms);
    recent.countSent(otherCalls);
    calls = recent.count(local, rule.base, 'k');
  }
  expect(calls >= BUSY_CALLS).toBe(earned);
});

test('every admission from a lease is counted by the time its client has closed', async () => {
  const count = () => metric(node.httpAddress, 'weir_leased_decisions_total{rule="deep"');
  const before = await count();
  const client = await stage.client(node.address);
  let calls = 0;
  await until('leased tokens have been spent', () => {
    for (let i = 0; i < 20; i++) if (client.tryLocal('deep', 'counted')?.allowed) calls++;
    return calls > 100;
  });
  await client.close();
  expect((await count()) - before).toBe(calls);
});
