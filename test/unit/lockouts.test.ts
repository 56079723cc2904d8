import { expect, onTestFinished, test } from 'vitest';
import { ALGORITHMS } from '../../core/limits/limit.js';
import { checkRules } from '../../core/rules/schema/document.js';
import { embed } from '../../server/index.js';
import { request } from '../rig/gate.js';
import { admitted } from '../rig/stage.js';

const MINUTE = 60_000;
const lockout = { for: '1m', factor: 2, max: '5m' };

async function setUp(login, more = {}) {
  const weir = await embed({ limits: { login, other: { limit: 100, per: '1d' } }, ...more }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  /** Calls until it is refused, and gives the retry time. */
  const offend = async () => {
    for (;;) {
      const { allowed, retryAfterMs } = await weir.acquire('login', 'alice');
      if (!allowed) return retryAfterMs;
    }
  };
  return { weir, offend };
}

test.each(ALGORITHMS.filter((name) => name !== 'leaky-bucket' && name !== 'calendar'))(
  'a lockout grows up to its most, and each retry time is true however often the key knocks: %s',
  async (algorithm) => {
    const { weir, offend } = await setUp({ limit: 3, per: '10s', algorithm, lockout });
    const other = weir.connect();
    for (const minutes of [1, 2, 4, 5, 5]) {
      expect(await offend()).toBe(minutes * MINUTE);
      await weir.advance(minutes * MINUTE - 1000);
      expect(await admitted(10, () => other.acquire('login', 'alice'))).toBe(0);
      expect(other.tryLocal('login', 'alice', { cost: 2 })).toMatchObject({ allowed: false, retryAfterMs: 1000 });
      expect(await weir.peek('login', 'alice')).toMatchObject({ reason: 'over-limit', retryAfterMs: 1000, used: 0 });
      expect((await weir.acquire('login', 'bob')).allowed).toBe(true);
      await weir.advance(1000);
      expect((await other.acquire('login', 'alice')).allowed).toBe(true);
    }
  },
);

test('a lockout that is shorter than the window gives no allowance back, and does not grow meanwhile', async () => {
  const { weir, offend } = await setUp({
    limit: 5,
    per: '15m',
    algorithm: 'sliding-log',
    lockout: { for: '10m', max: '1d' },
  });
  expect(await offend()).toBe(15 * MINUTE);
  expect(weir.connect().tryLocal('login', 'alice').retryAfterMs).toBe(15 * MINUTE);
  for (let left = 14; left > 0; left--) {
    await weir.advance('1m');
    expect(await offend()).toBe(left * MINUTE);
  }
  await weir.advance('1m');
  expect(await admitted(20, () => weir.acquire('login', 'alice'))).toBe(5);
  expect(await offend()).toBe(20 * MINUTE);
});

test('the growth is forgotten after a quiet time, or at a reset', async () => {
  const { weir, offend } = await setUp({ limit: 1, per: '1s', lockout: { ...lockout, forgetAfter: '10m' } });
  const other = weir.connect();
  await weir.advance(await offend());
  await weir.advance('9m');
  expect(await offend()).toBe(2 * MINUTE);
  await weir.advance('12m');
  expect(await offend()).toBe(MINUTE);
  await weir.advance('1m');
  expect(await other.reset('login', 'alice')).toBe(true);
  expect(await offend()).toBe(MINUTE);
  await other.reset('login', 'alice');
  expect((await weir.acquire('login', 'alice')).allowed).toBe(true);
});

test('a request with a key that is locked out charges none of its other keys', async () => {
  const { weir, offend } = await setUp({ limit: 1, per: '1s', lockout });
  await offend();
  await weir.advance('30s');
  const checks = ['other', 'login'].map((rule) => ({ rule, key: 'alice' }));
  expect(await weir.acquireAll(checks)).toMatchObject({ allowed: false, rule: 'login', retryAfterMs: 30_000 });
  expect((await weir.peek('other', 'alice')).remaining).toBe(100);
});

test('a peek, a call that could never fit, one that will not wait its turn and a shadow rule lock nobody out', async () => {
  const overrides = { shade: { shadow: true } };
  const { weir } = await setUp({ limit: 2, per: '1s', algorithm: 'leaky-bucket', lockout, overrides });
  await weir.acquire('login', 'alice');
  expect((await weir.peek('login', 'alice', { cost: 2 })).allowed).toBe(false);
  expect((await weir.acquire('login', 'alice', { cost: 3 })).reason).toBe('exceeds-capacity');
  expect((await weir.acquire('login', 'alice', { maxWaitMs: 0 })).allowed).toBe(false);
  await admitted(5, () => weir.acquire('login', 'shade'));
  await weir.advance('2s');
  for (const key of ['alice', 'shade']) expect((await weir.acquire('login', key)).reason).toBe('allowed');
});

test.each(['leased', 'optimistic'])('a client that decides by itself is locked out too: %s', async (mode) => {
  const { weir } = await setUp({ limit: 10_000, per: '1s', burst: 10_000, mode, lockout });
  const holder = weir.connect();
  await weir.advance('2s');
  for (let round = 0; round < 5; round++) {
    await admitted(20, () => holder.acquire('login', 'alice'));
    await weir.advance(20);
  }
  expect(holder.tryLocal('login', 'alice').allowed).toBe(true);
  expect(await admitted(2, () => weir.acquire('login', 'alice', { cost: 6000 }))).toBe(1);
  await weir.advance(1);
  for (let round = 0; round < 5; round++) {
    expect(holder.tryLocal('login', 'alice').allowed).toBe(false);
    expect(await admitted(20, () => holder.acquire('login', 'alice'))).toBe(0);
    await weir.advance('10s');
  }
  await weir.advance('10s');
  expect((await holder.acquire('login', 'alice')).allowed).toBe(true);
});

test('a lease holder that asks for too much is locked out', async () => {
  const { weir } = await setUp({ limit: 1000, per: '1s', burst: 1000, mode: 'leased', lockout });
  for (let round = 0; round < 200; round++) {
    await admitted(20, () => weir.acquire('login', 'alice'));
    await weir.advance(10);
  }
  expect((await weir.acquire('login', 'alice')).retryAfterMs).toBeGreaterThan(50_000);
});

test("a lockout and a policy's ban each have a message of their own, and a ban grows as a lockout does", async () => {
  const ban = { after: 1, within: '1m', ...lockout, message: 'Banned' };
  const policies = { p: { trustedProxies: 'none', limits: [{ rule: 'other', by: 'ip', message: 'Slow', ban }] } };
  const { weir } = await setUp({ limit: 1, per: '1s', lockout: { ...lockout, message: 'Locked' } }, { policies });
  const options = { checks: [{ rule: 'login', key: 'alice' }] };
  await weir.gate(request('/'), options);
  expect(await weir.gate(request('/'), options)).toMatchObject({ message: 'Locked', headers: { 'retry-after': '60' } });

  await weir.acquire('other', '192.0.2.1', { cost: 100 });
  for (const minutes of [1, 2, 4]) {
    expect((await weir.gate(request('/'))).message).toBe('Slow');
    await weir.advance(100);
    expect(await weir.gate(request('/'))).toMatchObject({ message: 'Banned', retryAfterMs: minutes * MINUTE });
    await weir.advance(minutes * MINUTE);
  }
  await weir.gate(request('/'));
  await weir.advance(100);
  await weir.reset('other', '192.0.2.1');
  expect((await weir.gate(request('/'))).message).toBe('Banned');
});

test.each([
  [{ lockout: 60 }, /lockout.*must be a mapping/s],
  [{ lockout: 'soon' }, /lockout.for.*must be a duration/s],
  [{ lockout: { factor: 2 } }, /lockout.for.*is missing/s],
  [{ lockout: { for: '1m', factor: 0.5 } }, /factor.*from 1 to 100/s],
  [{ lockout: { for: '1h', max: '1m' } }, /max.*shorter/s],
  [{ limit: undefined, per: undefined, concurrency: 1, lockout }, /lockout.*applies to a rate/s],
])('a bad lockout is named: %j', (fields, fault) => {
  expect(() => checkRules({ limits: { login: { limit: 1, per: '1m', ...fields } } })).toThrow(fault);
});

test('a rule cannot have both a lockout and a ban', () => {
  const limits = [{ rule: 'login', by: 'user', ban: { after: 1, within: '1m', for: '1m' } }];
  const rules = { limits: { login: { limit: 1, per: '1m', lockout } }, policies: { p: { limits } } };
  expect(() => checkRules(rules)).toThrow(/cannot go with the lockout of login/);
});
