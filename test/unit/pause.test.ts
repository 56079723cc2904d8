import { expect, onTestFinished, test } from 'vitest';
import { ALGORITHMS } from '../../core/limits/limit.js';
import { MAX_PAUSE_MS } from '../../core/limits/pause.js';
import { embed } from '../../server/index.js';
import { request } from '../rig/gate.js';
import { admitted } from '../rig/stage.js';

const paused = (retryAfterMs) => ({ allowed: false, reason: 'paused', retryAfterMs, remaining: 0, degraded: false });

async function setUp(api, more = {}) {
  const weir = await embed({ limits: { api, other: { limit: 100, per: '1d' } }, ...more }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  return { weir, far: weir.connect() };
}

test.each([
  ...ALGORITHMS.filter((name) => name !== 'calendar').map((algorithm) => ({ limit: 10, per: '1h', algorithm })),
  { limit: 10, resets: 'yearly' },
  { concurrency: 10 },
])('a pause refuses one key in every client, for free and for just its length: %j', async (rule) => {
  const { weir, far } = await setUp(rule);
  expect(await weir.pause('api', 'k', 5000)).toBe(true);
  await weir.advance(1000);
  for (const client of [weir, far, weir.connect()]) {
    expect(await client.acquire('api', 'k')).toMatchObject(paused(4000));
    expect(await client.peek('api', 'k')).toMatchObject({ ...paused(4000), used: 0 });
    expect(client.tryLocal('api', 'k', { cost: 2 })).toMatchObject(paused(4000));
    const checks = ['other', 'api'].map((name) => ({ rule: name, key: 'k' }));
    expect(await client.acquireAll(checks)).toMatchObject({ ...paused(4000), rule: 'api' });
  }
  expect((await far.acquire('api', 'k', { cost: 11 })).reason).toBe('exceeds-capacity');
  expect((await far.acquire('api', 'another')).allowed).toBe(true);
  await weir.advance(3999);
  expect(await far.acquire('api', 'k')).toMatchObject(paused(1));
  await weir.advance(1);
  expect(await far.acquire('api', 'k')).toMatchObject({ allowed: true, used: 1 });
  expect((await far.peek('other', 'k')).used).toBe(0);
});

test('pauses never add up, and only one that ends later takes the place of another', async () => {
  const { weir, far } = await setUp({ limit: 10, per: '1s' });
  const confirmed = [weir, far, weir].map((client) => client.pause('api', 'k', 5000));
  expect(await Promise.all([...confirmed, far.pause('api', 'k', 10), far.pause('api', 'k', 0)])).not.toContain(false);
  await weir.advance(4000);
  expect(await far.acquire('api', 'k')).toMatchObject(paused(1000));
  await weir.pause('api', 'k', 2000);
  await weir.advance(0);
  expect(await far.acquire('api', 'k')).toMatchObject(paused(2000));
});

test('the retry time is that of the usage, if it outlasts the pause', async () => {
  const { weir, far } = await setUp({ limit: 1, per: '1m', algorithm: 'sliding-log' });
  await weir.acquire('api', 'k');
  await weir.pause('api', 'k', 500);
  expect(await far.acquire('api', 'k')).toMatchObject(paused(60_000));
  await weir.advance(500);
  expect(await far.acquire('api', 'k')).toMatchObject({ reason: 'over-limit', retryAfterMs: 59_500 });
});

test('a key whose permits are all held is told to come back when the pause ends', async () => {
  const { weir, far } = await setUp({ concurrency: 1, expiresAfter: '1m' });
  const permit = await weir.permit('api', 'k');
  await weir.pause('api', 'k', 500);
  expect(await far.permit('api', 'k')).toMatchObject(paused(500));
  await permit.release();
  await weir.advance(500);
  expect((await far.permit('api', 'k')).allowed).toBe(true);
});

test.each(['leased', 'optimistic'])('clients that decide by themselves stop too: %s', async (mode) => {
  const { weir, far } = await setUp({ limit: 10_000, per: '1s', burst: 10_000, mode });
  await weir.advance('2s');
  for (let round = 0; round < 5; round++) {
    await admitted(40, (i) => (i % 2 ? weir : far).acquire('api', 'k'));
    await weir.advance(20);
  }
  for (const client of [weir, far]) expect(client.tryLocal('api', 'k').allowed).toBe(true);
  const confirming = weir.pause('api', 'k', 2000);
  expect(weir.tryLocal('api', 'k')).toMatchObject(paused(2000));
  expect(await weir.acquire('api', 'k')).toMatchObject(paused(2000));
  await confirming;
  await weir.advance(0);
  for (let round = 0; round < 20; round++) {
    expect(far.tryLocal('api', 'k').allowed).toBe(false);
    expect(await admitted(20, () => far.acquire('api', 'k'))).toBe(0);
    await weir.advance(100);
  }
  expect(await admitted(20, () => far.acquire('api', 'k'))).toBe(20);
});

test('a call that is waiting its turn in a leaky bucket does not go ahead in a pause', async () => {
  const { weir, far } = await setUp({ limit: 1, per: '1s', burst: 5, algorithm: 'leaky-bucket' });
  const calls = [0, 1].map(() => far.acquire('api', 'k'));
  await weir.advance(100);
  await weir.pause('api', 'k', 1000);
  await weir.advance(900);
  expect(await Promise.all(calls)).toMatchObject([{ allowed: true }, paused(100)]);
});

test('a waiter outlasts a short pause, is refused early by a long one, and is woken by a reset', async () => {
  const { weir, far } = await setUp({ limit: 10, per: '1s' });
  await weir.pause('api', 'k', 3000);
  expect(await far.acquire('api', 'k', { maxWaitMs: 2000 })).toMatchObject(paused(3000));
  const patient = far.acquire('api', 'k', { maxWaitMs: 4000 });
  await weir.advance(3500);
  expect((await patient).allowed).toBe(true);

  await weir.pause('api', 'k', 50_000);
  const woken = far.acquire('api', 'k', { maxWaitMs: 60_000 });
  await weir.advance(10);
  expect(await weir.reset('api', 'k')).toBe(true);
  await weir.advance(200);
  expect((await woken).allowed).toBe(true);
});

test('a short pause holds after a long one has been ended', async () => {
  const { weir, far } = await setUp({ limit: 10, per: '1s' });
  await weir.pause('api', 'k', 60_000);
  await weir.reset('api', 'k');
  expect((await weir.acquire('api', 'k')).allowed).toBe(true);
  await weir.pause('api', 'k', 1000);
  await weir.advance(0);
  for (const client of [weir, far]) expect(await client.acquire('api', 'k')).toMatchObject(paused(1000));
});

test('a shadow rule only reports its pause, and the rest of the request is charged', async () => {
  const { weir, far } = await setUp({ limit: 10, per: '1s', shadow: true });
  await weir.pause('api', 'k', 1000);
  const checks = ['other', 'api'].map((rule) => ({ rule, key: 'k' }));
  for (const client of [far, weir])
    expect(await client.acquireAll(checks)).toMatchObject({ allowed: true, reason: 'shadow' });
  expect((await far.peek('other', 'k')).used).toBe(2);
});

test('a pause neither starts nor shortens a lockout', async () => {
  const { weir, far } = await setUp({ limit: 1, per: '1s', lockout: { for: '1m' } });
  await weir.acquire('api', 'k');
  await weir.pause('api', 'k', 1000);
  expect(await admitted(10, () => far.acquire('api', 'k'))).toBe(0);
  await weir.advance(1000);
  expect(await admitted(2, () => far.acquire('api', 'k'))).toBe(1);
  await weir.pause('api', 'k', 1000);
  expect((await weir.acquire('api', 'k')).retryAfterMs).toBe(60_000);
  await weir.advance(1000);
  expect(await far.acquire('api', 'k')).toMatchObject({ reason: 'over-limit', retryAfterMs: 59_000 });
});

test("a pause's refusals earn no ban", async () => {
  const ban = { after: 1, within: '1m', for: '1h' };
  const policies = { p: { trustedProxies: 'none', limits: [{ rule: 'api', by: 'ip', ban }] } };
  const { weir, far } = await setUp({ limit: 10, per: '1s' }, { policies });
  await weir.pause('api', '192.0.2.1', 2000);
  await weir.advance(0);
  expect(await far.gate(request('/'))).toMatchObject({ status: 429, headers: { 'retry-after': '2' } });
  await weir.advance(2000);
  expect((await far.gate(request('/'))).allowed).toBe(true);
});

test('a bad pause is named, and stops nothing', async () => {
  const { weir } = await setUp({ limit: 10, per: '1s' });
  for (const ms of [-1, Number.NaN, MAX_PAUSE_MS + 1, '5s', undefined])
    await expect(weir.pause('api', 'k', ms as number)).rejects.toThrow(/ms must be a number from 0 to 86400000/);
  await expect(weir.pause('none', 'k', 1)).rejects.toMatchObject({ code: 'unknown-rule' });
  await expect(weir.pause('api', 5 as never, 1)).rejects.toThrow(/key must be a string/);
  expect((await weir.acquire('api', 'k')).allowed).toBe(true);
  expect(await weir.pause('api', 'k', MAX_PAUSE_MS)).toBe(true);
});
