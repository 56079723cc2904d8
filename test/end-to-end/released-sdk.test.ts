// The released SDK against today's node, on real etcd and Redis. Where it matters, today's SDK shares the limit.
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { fail, reaches, succeed } from '../rig/calls.js';
import { runWeir } from '../rig/cli.js';
import { buildReleasedSdk } from '../rig/released.js';
import { type Cluster, metric, startCluster, until } from '../rig/servers.js';
import { admitted, leased, PATIENCE_MS, Stage } from '../rig/stage.js';

const ALGORITHMS = ['token-bucket', 'fixed-window', 'sliding-window', 'sliding-log'] as const;
const monthly = (limit: number) => ({ limit, per: '30d' });
const RULES = {
  limits: {
    ...Object.fromEntries(ALGORITHMS.map((algorithm) => [algorithm, { ...monthly(5), algorithm, mode: 'exact' }])),
    paced: { limit: 10, per: '1s', algorithm: 'leaky-bucket' },
    busy: { limit: 1000, per: '1s', burst: 1000 },
    site: monthly(100),
    user: monthly(1),
    tokens: monthly(1000),
    'optimistic-window': { ...monthly(100), mode: 'optimistic' },
    'optimistic-bucket': { ...monthly(100), mode: 'optimistic', burst: 100 },
    exports: { concurrency: 2, expiresAfter: '1m' },
    renewed: { concurrency: 1, expiresAfter: '3s' },
    visits: monthly(2),
    growing: monthly(1),
    lasting: monthly(5),
    strict: { ...monthly(100), onFailure: 'deny' },
  },
  breakers: { payments: { consecutiveFailures: 3, openFor: '2s' }, mail: {} },
  policies: {
    public: {
      trustedProxies: 'none',
      limits: [{ rule: 'visits', by: 'ip', ban: { after: 3, within: '1m', for: '10m' } }],
    },
  },
} as const;

const stage = new Stage();
let sdk: ReturnType<typeof buildReleasedSdk>;
let cluster: Cluster;

beforeAll(async () => {
  sdk = buildReleasedSdk();
  cluster = await startCluster(RULES, 2, '--store-timeout', `${PATIENCE_MS}ms`);
});
afterAll(() => stage.close());

async function released(target = cluster.addresses) {
  return stage.keep(await sdk.connect(target, { deadlineMs: PATIENCE_MS, connectTimeoutMs: PATIENCE_MS }));
}

const current = () => stage.client(cluster.addresses);

async function operate(...args: string[]) {
  expect(await runWeir([...args, '--address', cluster.addresses])).toMatchObject({ code: 0 });
}

async function total(series: string) {
  const counts = await Promise.all(cluster.nodes.map((node) => metric(node.http, series)));
  return counts.reduce((sum, count) => sum + count);
}

test.for(ALGORITHMS)('it shares a %s limit with the current SDK', async (rule) => {
  const [old, fresh] = await Promise.all([released(), current()]);
  expect(await old.acquire(rule, 'a', { cost: 2 })).toMatchObject({ allowed: true, remaining: 3, degraded: false });
  expect(await admitted(20, (i) => (i % 2 ? old : fresh).acquire(rule, 'a'))).toBe(3);
  const refusal = await old.acquire(rule, 'a');
  expect(refusal).toMatchObject({ allowed: false, reason: 'over-limit', degraded: false });
  expect(refusal.retryAfterMs).toBeGreaterThan(0);
  expect(await old.acquire(rule, 'b', { cost: 6 })).toMatchObject({ reason: 'exceeds-capacity' });
});

test('a leaky bucket paces its calls', async () => {
  const weir = await released();
  const began = performance.now();
  expect(await admitted(4, () => weir.acquire('paced', 'a', { maxWaitMs: PATIENCE_MS }))).toBe(4);
  expect(performance.now() - began).toBeGreaterThan(290);
});

test('several checks are charged together or not at all, and an unknown rule is an error', async () => {
  const weir = await released();
  const checks = ['site', 'user'].map((rule) => ({ rule, key: 'a' }));
  expect(await weir.acquireAll(checks)).toMatchObject({ allowed: true });
  expect(await weir.acquireAll(checks)).toMatchObject({ allowed: false, rule: 'user' });
  expect(await weir.peek('site', 'a')).toMatchObject({ remaining: 99 });
  await expect(weir.acquire('absent', 'a')).rejects.toMatchObject({ code: 'unknown-rule' });
});

test('it spends a lease, and the nodes count what it spent', async () => {
  const weir = await released();
  expect(await leased(weir, 'busy', 'a')).toMatchObject({ allowed: true, degraded: false });
  await weir.close();
  await until('its admissions are counted', async () => (await total('weir_decisions_total{rule="busy"')) > 0);
});

test('it settles a cost down and up', async () => {
  const weir = await released();
  for (const [cost, remaining] of [
    [40, 960],
    [160, 800],
  ]) {
    expect(await weir.settle(await weir.acquire('tokens', 'a', { cost: 100 }), cost)).toBe(true);
    expect(await weir.peek('tokens', 'a')).toMatchObject({ remaining });
  }
});

test.for(['optimistic-window', 'optimistic-bucket'])('it asks the store about an %s', async (rule) => {
  const weir = await released();
  expect(await weir.settle(await weir.acquire(rule, 'a', { cost: 50 }), 10)).toBe(true);
  expect(await admitted(200, () => weir.acquire(rule, 'a'))).toBe(90);
});

test('it takes and releases permits', async () => {
  const [old, fresh] = await Promise.all([released(), current()]);
  const held = await Promise.all([old.permit('exports', 'a'), fresh.permit('exports', 'a')]);
  expect(held).toMatchObject([{ allowed: true }, { allowed: true }]);
  expect(await old.permit('exports', 'a')).toMatchObject({ allowed: false });
  held[0].release();
  expect(await fresh.permit('exports', 'a', { maxWaitMs: PATIENCE_MS })).toMatchObject({ allowed: true });
});

test('it keeps a permit past its expiry by renewing it', async () => {
  const [old, fresh] = await Promise.all([released(), current()]);
  expect(await old.permit('renewed', 'a')).toMatchObject({ allowed: true });
  expect(await fresh.permit('renewed', 'a', { maxWaitMs: 4000 })).toMatchObject({ allowed: false });
});

test('its failures open a breaker for the fleet, and its probe closes it', async () => {
  const [old, fresh] = await Promise.all([released(), current()]);
  const seen: string[] = [];
  fresh.onTransition(({ to }) => seen.push(to));
  for (let i = 0; i < 3; i++) expect(await reaches(old, 'payments', '', fail)).toBe(true);
  await expect(old.protect('payments', succeed)).rejects.toMatchObject({ code: 'breaker-open' });
  await until('the fleet has heard', () => seen.includes('open'));
  await until('a probe passes', () => reaches(old, 'payments', '', succeed));
  await until('both close', () => [old, fresh].every((weir) => weir.breakerState('payments') === 'closed'));
});

test('it follows a breaker that an operator opens', async () => {
  const weir = await released();
  await operate('breakers', 'open', 'mail');
  await until('it has heard', () => weir.breakerState('mail') === 'forced-open');
  expect(await reaches(weir, 'mail', '', succeed)).toBe(false);
});

test('its gate applies a policy, and its refusals lead to a ban', async () => {
  const weir = await released();
  const visit = async () => weir.gate({ method: 'GET', path: '/', address: '192.0.2.1', header: () => undefined });
  expect(await visit()).toMatchObject({ status: 200, headers: { 'ratelimit-policy': '"visits";q=2;w=2592000' } });
  expect(await admitted(5, visit)).toBe(1);
  // The ban ends long before the limit would admit a call.
  await until('it is banned', async () => (await visit()).retryAfterMs! <= 600_000);
  await operate('keys', 'reset', 'visits', '192.0.2.1');
  expect(await visit()).toMatchObject({ status: 429 });
  await operate('bans', 'lift', '192.0.2.1');
  await until('it is let in', async () => (await visit()).allowed);
});

test('it follows an edit and a new rules file', async () => {
  const weir = await released();
  expect(await admitted(3, () => weir.acquire('growing', 'a'))).toBe(1);
  await operate('rules', 'override', 'growing', 'a', '--limit', '3');
  await until('the limit has grown', async () => (await weir.acquire('growing', 'a')).allowed);
  expect(await weir.peek('growing', 'a')).toMatchObject({ remaining: 1 });
  writeFileSync(cluster.file, JSON.stringify({ ...RULES, limits: { ...RULES.limits, added: monthly(7) } }));
  await until('the rule is known', () => weir.peek('added', 'a').then(Boolean, () => false));
  expect(await weir.acquire('added', 'a')).toMatchObject({ allowed: true, remaining: 6 });
});

test('it moves off a node that drains, with no degraded decision', async () => {
  const weirs = await Promise.all([released(), released()]);
  for (const node of cluster.nodes) {
    let stopped = false;
    const stopping = node.stop('SIGTERM').finally(() => (stopped = true));
    await until('the node has left', async () => {
      for (const weir of weirs) expect(await weir.peek('strict', 'a')).toMatchObject({ degraded: false });
      return stopped;
    });
    expect(await stopping).toBe(0);
    await node.start();
  }
});

test('it decides alone while its node is down, and finds its usage after the restart', async () => {
  const [node] = cluster.nodes;
  const weir = await released(node.address);
  expect(await weir.acquire('lasting', 'a', { cost: 3 })).toMatchObject({ remaining: 2, degraded: false });
  await node.stop();
  expect(await weir.acquire('strict', 'a')).toMatchObject({ reason: 'unavailable', degraded: true });
  expect(await weir.acquire('site', 'b')).toMatchObject({ allowed: true, degraded: true });
  await node.start();
  await until('it is back', async () => !(await weir.peek('lasting', 'a')).degraded);
  expect(await admitted(5, () => weir.acquire('lasting', 'a'))).toBe(2);
});
