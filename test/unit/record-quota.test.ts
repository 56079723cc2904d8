// One rule's flood of keys must leave room for the others.
import { afterEach, expect, test } from 'vitest';
import { Breakers } from '../../client/breakers/breakers.js';
import { Bans } from '../../client/gateway/bans.js';
import { ReportRequest } from '../../proto/gen/weir/v1/limiter.js';
import { MAX_KEYS_A_RULE, RESERVED_PLACES, RecordQuota, SHARED_PLACES } from '../../server/cluster/record-quota.js';
import { loneEngine } from '../rig/engine.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

const breaker = { failures: 5, window: '1h', openFor: '1h' };
const banning = (rule) => ({ rule, by: ['ip' as const], ban: { after: 2, within: '1h', for: '1h' } });
const rules = {
  breakers: { flooded: breaker, other: breaker },
  limits: { flooded: { limit: 1, per: '1h' }, other: { limit: 1, per: '1h' } },
  policies: { p: { trustedProxies: 'none' as const, limits: [banning('flooded'), banning('other')] } },
};

async function flood(report, count, part, entryOf) {
  for (let from = 0; from < count; from += 500) {
    await report({ [part]: Array.from({ length: 500 }, (_, i) => entryOf(`${from + i}`)) });
  }
}
const outcome = (name, counts) => (key) => ({ breaker: { name, key }, ...counts });

async function startEngine() {
  const engine = await loneEngine(stage, rules);
  return { engine, report: (report) => engine.report(ReportRequest.fromPartial(report)) };
}

test('a breaker or ban rule that is out of room is a problem, and another rule still bans', async () => {
  const { engine, report } = await startEngine();
  const problems = () => [...engine.breakerStates.problems, ...engine.bans.problems];
  expect(problems()).toEqual([]);
  await flood(report, 10_500, 'outcomes', outcome('flooded', { failures: 5 }));
  await flood(report, 10_500, 'strikes', (key) => ({ rule: 'flooded', key, count: 2 }));
  await report({ strikes: [{ rule: 'other', key: 'k', count: 2 }] });
  expect(engine.bans.isBanned('other', 'k')).toBe(true);
  expect(engine.bans.inForce).toHaveLength(MAX_KEYS_A_RULE + 1);
  const text = expect.stringContaining('"flooded", so');
  expect(problems()).toEqual(['breakers-full', 'bans-full'].map((kind) => ({ kind, text })));
});

test("lockouts that are only a plan's are a problem too, once they are out of room", async () => {
  const engine = await loneEngine(stage, {
    limits: { login: { limit: 1, per: '1h', plans: { free: { lockout: { for: '1h' } } } } },
  });
  const { lockout } = engine.view.rules.limitFor('login', '', { plan: 'free' });
  for (let i = 0; i <= MAX_KEYS_A_RULE; i++) engine.bans.punish('login', `${i}`, lockout);
  expect(engine.bans.problems).toMatchObject([{ kind: 'bans-full' }]);
});

test.each([1, 1024])('the total is bounded with keys of %d bytes, and the last rule still has room', (length) => {
  const names = new Map(Array.from({ length: 100 }, (_, i) => [`r${i}`, i]));
  const quota = new RecordQuota(() => names);
  const key = 'k'.repeat(length);
  const places = Math.ceil(length / 256);
  const taken = [...names.keys()].map((rule) => {
    let keys = 0;
    for (; quota.admits(rule); keys++) quota.count(rule, key, 1);
    return keys;
  });
  expect(taken[0]).toBe(MAX_KEYS_A_RULE);
  expect(taken.at(-1) * places).toBe(RESERVED_PLACES / 100);
  expect(taken.reduce((a, b) => a + b) * places).toBeLessThanOrEqual(SHARED_PLACES + RESERVED_PLACES);
  quota.count('r99', key, -1);
  expect(quota.admits('r99')).toBe(true);
});

test("an owner keeps one breaker's window through a flood of another's failing keys", async () => {
  const { engine, report } = await startEngine();
  await report({ outcomes: [outcome('other', { failures: 4 })('k')] });
  await flood(report, 101_000, 'outcomes', outcome('flooded', { failures: 1 }));
  await report({ outcomes: [outcome('other', { failures: 1 })('k')] });
  expect(engine.breakerStates.stateOf({ name: 'other', key: 'k' }).name).toBe('open');
  expect(engine.breakers.accounts.has({ name: 'flooded', key: '0' })).toBe(false);
});

const upstreamInto = (reports) => ({ down: false, apply: undefined, report: async (sent) => reports.push(sent) });

test('so does a client', () => {
  const breakers = stage.keep(new Breakers(upstreamInto([])));
  const kept = breakers.get('other', 'k');
  const first = breakers.get('flooded', 'first');
  for (let i = 0; i < 60_000; i++) breakers.get('flooded', `${i}`);
  expect([kept.forgotten, first.forgotten]).toEqual([false, true]);
});

test("a client reports one rule's strikes through a flood of another's", async () => {
  const reports = [];
  const bans = new Bans(upstreamInto(reports), undefined);
  for (let i = 0; i < 20_000; i++) bans.strike('flooded', `${i}`);
  for (let i = 0; i < 100; i++) bans.strike('other', `${i}`);
  await bans.flush();
  const strikes = reports.flatMap((report) => report.strikes);
  expect(strikes.filter(({ rule }) => rule === 'other')).toHaveLength(100);
  expect(strikes.length).toBeLessThan(10_000);
});
