import { expect, onTestFinished, test } from 'vitest';
import { checkRules } from '../../core/rules/schema/document.js';
import { embed } from '../../server/index.js';

const monthly = { limit: 100, resets: 'monthly', timeZone: 'Europe/Berlin' };

async function manual(rule) {
  const weir = await embed({ limits: { q: rule } }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  return weir;
}
const used = async (weir, options = {}) => (await weir.peek('q', 'k', { cost: 0, ...options })).used;

test('a quota comes back at the end of the month, and not before', async () => {
  const weir = await manual(monthly);
  const { chargedAt, resetMs } = await weir.acquire('q', 'k', { cost: 100 });
  const end = new Date(Math.round((chargedAt + resetMs) / 1000) * 1000);
  expect(end.toLocaleString('sv', { timeZone: 'Europe/Berlin' })).toMatch(/-01 00:00:00$/);
  await weir.advance(resetMs - 2);
  const refusal = await weir.acquire('q', 'k');
  expect(refusal).toMatchObject({ allowed: false, limit: 100, used: 100 });
  await weir.advance(refusal.retryAfterMs);
  expect(await weir.acquire('q', 'k')).toMatchObject({ allowed: true, used: 1, remaining: 99 });
});

test('a settlement after the end of the period leaves the new one alone', async () => {
  const weir = await manual(monthly);
  const [up, down] = [await weir.acquire('q', 'k', { cost: 10 }), await weir.acquire('q', 'k', { cost: 10 })];
  await weir.advance(up.resetMs + 1);
  await weir.acquire('q', 'k', { cost: 5 });
  await weir.settle(up, 50);
  await weir.settle(down, 0);
  expect(await used(weir)).toBe(5);
});

test('a call that leaves out the anchor goes by the one that the period began with', async () => {
  const weir = await manual({ limit: 100, resets: 'weekly' });
  const anchor = '2027-01-07';
  await weir.advance((await weir.acquire('q', 'k', { anchor })).resetMs + 1);
  await weir.acquire('q', 'k', { anchor, cost: 90 });
  // From Thursday to past Monday.
  await weir.advance('5d');
  expect(await weir.acquire('q', 'k')).toMatchObject({ used: 91 });
  expect(await used(weir, { anchor })).toBe(91);
  await weir.advance('2d');
  expect(await used(weir, { anchor })).toBe(0);
});

test.each(['exact', 'optimistic'])('%s: each mark is told once a period, whatever comes between', async (mode) => {
  const weir = await manual({ ...monthly, limit: 1000, mode, notifyAt: ['10%', '80%', '100%'] });
  for (let period = 0; period < 2; period++) {
    const told: string[] = [];
    let decision = await weir.acquire('q', 'k');
    for (let calls = 0; decision.allowed; calls++) {
      decision = await weir.acquire('q', 'k');
      told.push(...(decision.crossed ?? []));
      if (decision.crossed) await weir.settle(decision, 0);
      if (calls % 10 === 0) await weir.advance(300);
    }
    expect(told).toEqual(['10%', '80%', '100%']);
    await weir.advance(decision.retryAfterMs + 1000);
  }
});

test('one decision tells of every mark that it passes, and a refusal of those that a settlement passed', async () => {
  const weir = await manual({ ...monthly, notifyAt: ['50%', '80%', '100%'] });
  expect((await weir.peek('q', 'k', { cost: 90 })).crossed).toBeUndefined();
  const big = await weir.acquire('q', 'k', { cost: 90 });
  expect(big.crossed).toEqual(['50%', '80%']);
  await weir.settle(big, 130);
  expect(await weir.acquire('q', 'k')).toMatchObject({ allowed: false, used: 130, crossed: ['100%'] });
  expect((await weir.acquire('q', 'k')).crossed).toBeUndefined();
});

test('calls that a lockout refuses leave a mark for one decision to tell of', async () => {
  const limits = { q: { ...monthly, notifyAt: ['50%'] }, login: { limit: 1, per: '1s', lockout: '1m' } };
  const weir = await embed({ limits }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  const ask = () => weir.acquireAll(['q', 'login'].map((rule) => ({ rule, key: 'k' })));
  const first = await ask();
  await weir.acquire('login', 'k');
  await weir.settle(first.checks[0], 60);
  const told: string[] = [];
  for (let i = 0; i < 5; i++) {
    await weir.advance('20s');
    told.push(...((await ask()).crossed ?? []));
  }
  expect(told).toEqual(['50%']);
});

test("a call's own limit is taken or refused by its plan's callerLimit", async () => {
  const some = await manual({ ...monthly, plans: { free: {}, custom: { callerLimit: true } } });
  expect(await some.acquire('q', 'k', { plan: 'custom', limit: 7 })).toMatchObject({ allowed: true, limit: 7 });
  const most = await manual({ ...monthly, callerLimit: true, plans: { free: { callerLimit: false } } });
  for (const weir of [some, most]) {
    await expect(weir.acquire('q', 'k', { plan: 'free', limit: 7 })).rejects.toThrow('on the plan "free"');
  }
});

test('a rule is read as people type it', () => {
  const typed = { Limit: '10,000', resets: 'Monthly', time_zone: ' europe/berlin', notify_at: '100 %, 80%' };
  const { limits } = checkRules({ limits: { a: typed, b: { ...monthly, notifyAt: 0.5 } } });
  expect(limits.a).toEqual({ limit: 10_000, resets: 'monthly', timeZone: 'europe/berlin', notifyAt: ['80%', '100%'] });
  expect(limits.b.notifyAt).toEqual(['50%']);
});

test.each([
  [{ ...monthly, per: '1d' }, 'per cannot go with resets'],
  [{ ...monthly, burst: 5 }, 'burst cannot go with resets'],
  [{ ...monthly, algorithm: 'sliding-log' }, 'algorithm cannot go with resets'],
  [{ ...monthly, mode: 'leased' }, 'mode leased applies to'],
  [{ ...monthly, timeZone: 'Berlin' }, 'timeZone must be the name of a time zone'],
  [{ limit: 1, per: '1d', timeZone: 'UTC' }, 'timeZone applies only to a rule with resets'],
  [{ limit: 1, per: '1d', notifyAt: '80%' }, 'notifyAt applies only to a rule with resets'],
  [{ ...monthly, plans: { pro: { resets: 'daily' } } }, 'plans.pro.resets would make this plan count unlike'],
  [{ limit: 1, per: '1s', plans: { pro: { burst: 5 } } }, 'plans.pro.burst would make this plan count unlike'],
  [
    { ...monthly, plans: { pro: {} }, overrides: { a: { plan: 'gold' } } },
    '"gold" is unknown; the rule has the plans pro',
  ],
  [{ ...monthly, overrides: { a: { anchor: '2027-02-30' } } }, 'anchor must be a date'],
  [{ ...monthly, overrides: { a: { per: '1d' } } }, 'overrides.a.per cannot go with resets'],
  [{ limit: 1, per: '1d', overrides: { a: { anchor: '2027-02-03' } } }, 'anchor applies only to a rule with resets'],
])('%j is an error', (rule, message) => {
  expect(() => checkRules({ limits: { q: rule } })).toThrow(message);
});
