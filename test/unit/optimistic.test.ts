import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { OptimisticKeys } from '../../client/optimistic/keys.js';
import { OptimisticSync } from '../../client/optimistic/sync.js';
import { KeyTable } from '../../client/optimistic/table.js';
import { compileLimit } from '../../core/limits/limit.js';
import { PEEK, step, verdict } from '../../core/limits/step.js';
import { hash } from '../../core/sharding/hash.js';
import { nextTurn } from '../../runtime/host-clock.js';
import { ManualClock } from '../../runtime/manual-clock.js';
import { embed } from '../../server/index.js';
import { until } from '../rig/servers.js';
import { admitted } from '../rig/stage.js';

const ALGORITHMS = ['sliding-window', 'sliding-log', 'fixed-window', 'token-bucket'];

async function settled(limits) {
  const weir = await embed({ limits }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  await weir.advance('2s');
  return weir;
}
const optimistic = (limit, more = {}) => ({ limit, per: '1y', mode: 'optimistic', ...more });
const left = async (weir, rule, key) => (await weir.peek(rule, key, { cost: 0 })).remaining;

test.each(ALGORITHMS)('%s: a new key is decided at once, up to an allowance', async (algorithm) => {
  const weir = await settled({ a: optimistic(1000, { algorithm }) });
  // A twentieth of the limit, shared by the client and the node.
  const first = Array.from({ length: 30 }, () => weir.tryLocal('a', 'k'));
  expect(first.filter(Boolean).map((d) => d.remaining)).toEqual(Array.from({ length: 25 }, (_, i) => 999 - i));
  expect(first[0]).toMatchObject({ allowed: true, degraded: false, reason: 'allowed' });
  await weir.advance(10);
  expect(weir.tryLocal('a', 'k')).toMatchObject({ allowed: true, remaining: 974 });
  expect(await left(weir, 'a', 'k')).toBe(974);
});

test.each(ALGORITHMS)('%s: a lone client gets exactly the limit, whatever its calls cost', async (algorithm) => {
  const weir = await settled({ a: optimistic(300, { algorithm }) });
  expect(await admitted(1000, () => weir.acquire('a', 'burst'))).toBe(300);
  let spent = 0;
  for (let i = 0; i < 200; i++) {
    const cost = [1, 7, 29, 80][i % 4];
    if ((await weir.acquire('a', 'mixed', { cost })).allowed) spent += cost;
  }
  expect(spent).toBe(300);
  await weir.advance('1h');
  expect(await weir.acquire('a', 'mixed')).toMatchObject({ allowed: false, reason: 'over-limit' });
});

test('a limit of 0, and a cost that can never fit, are refused', async () => {
  const weir = await settled({ shut: optimistic(0), a: optimistic(10) });
  expect((await weir.acquire('shut', 'k')).allowed).toBe(false);
  expect((await weir.acquire('a', 'k', { cost: 11 })).reason).toBe('exceeds-capacity');
  await expect(weir.acquire('a', 'k'.repeat(5000))).rejects.toThrow('characters');
  await expect(weir.acquire('a', 'k', { cost: -1 })).rejects.toThrow('cost');
});

test('several checks are charged together or not at all', async () => {
  const weir = await settled({ a: optimistic(1000), b: optimistic(5), exact: { limit: 3, per: '1y' } });
  const all = (key, ...rules) => weir.acquireAll(rules.map((rule) => ({ rule, key })));
  expect(await admitted(20, () => all('x', 'a', 'b'))).toBe(5);
  expect(await admitted(20, () => all('y', 'a', 'exact'))).toBe(3);
  expect(await admitted(20, () => all('z', 'b', 'b'))).toBe(2);
  await weir.advance('1s');
  expect([await left(weir, 'a', 'x'), await left(weir, 'a', 'y'), await left(weir, 'b', 'z')]).toEqual([995, 997, 1]);
});

test.each(ALGORITHMS)('%s: a decision is settled before its count is sent, or after', async (algorithm) => {
  const weir = await settled({ a: optimistic(1000, { algorithm }) });
  expect(await weir.settle(weir.tryLocal('a', 'k', { cost: 20 }), 5)).toBe(true);
  expect(await left(weir, 'a', 'k')).toBe(995);
  const [down, up] = [weir.tryLocal('a', 'k', { cost: 10 }), weir.tryLocal('a', 'k')];
  await weir.advance('5s');
  await Promise.all([weir.settle(down, 2), weir.settle(up, 100)]);
  expect(await left(weir, 'a', 'k')).toBe(893);
});

test('a refund comes off its own charge, and not off a later one', async () => {
  const weir = await settled({ a: optimistic(1000, { per: '1m' }) });
  const early = weir.tryLocal('a', 'k', { cost: 20 });
  await weir.advance('50s');
  await weir.acquire('a', 'k', { cost: 500 });
  await weir.settle(early, 0);
  await weir.advance('20s');
  expect(await left(weir, 'a', 'k')).toBe(500);
});

test('a rule that paces cannot be optimistic, by itself or by an override', async () => {
  const paced = { algorithm: 'leaky-bucket' };
  for (const a of [optimistic(5, paced), optimistic(5, { overrides: { k: paced } })]) {
    await expect(embed({ limits: { a } })).rejects.toThrow('optimistic does not apply to leaky-bucket');
  }
});

test('a closed client admits nothing', async () => {
  const weir = await settled({ a: optimistic(1000) });
  const other = weir.connect();
  const closing = other.close();
  await expect(other.acquire('a', 'k')).rejects.toMatchObject({ code: 'closed' });
  await closing;
});

test('a settlement that is under way at close is made', async () => {
  const weir = await settled({ a: optimistic(1000) });
  const other = weir.connect();
  const [made] = await Promise.all([other.settle(other.tryLocal('a', 'k'), 300), other.close()]);
  expect([made, await left(weir, 'a', 'k')]).toEqual([true, 700]);
});

test('a count that waits through a change of the limit is read against the new one', async () => {
  const weir = await settled({ a: optimistic(1000) });
  weir.tryLocal('a', 'k');
  await weir.changeRules({ limits: { a: optimistic(5000) } });
  await weir.advance('1s');
  expect(weir.tryLocal('a', 'k').remaining).toBe(4998);
});

test('a rule that becomes exact counts what was admitted before', async () => {
  const weir = await settled({ a: optimistic(1000) });
  weir.tryLocal('a', 'k', { cost: 10 });
  await weir.changeRules({ limits: { a: optimistic(1000, { mode: 'exact' }) } });
  expect((await weir.acquire('a', 'k', { cost: 1000 })).allowed).toBe(false);
});

test('a client that gives no age, as the released SDK, gets its refund without a wait', async () => {
  const weir = await settled({ a: optimistic(1000) });
  const decision = await weir.acquire('a', 'k', { cost: 500 });
  vi.spyOn(weir.settlements, 'ageOf').mockReturnValue(undefined);
  expect([await weir.settle(decision, 100), await left(weir, 'a', 'k')]).toEqual([true, 900]);
});

/** A sync whose store answers only when the test does. */
function stalled() {
  const clock = new ManualClock();
  const limit = compileLimit('a', optimistic(1000));
  const keys = new OptimisticKeys(clock);
  const sent = [];
  const batcher = { add: (steps, waiter) => sent.push({ steps, waiter }) };
  const sync = new OptimisticSync(keys, batcher, { limitFor: () => limit, confirmed() {}, unanswered() {} }, clock);
  const admit = (key) => sync.add(keys.take(limit, key, 1, 0), 1, 0);
  const answer = (i, remaining, askedAt = 0) =>
    sent[i].waiter.answer([verdict(true, remaining, 0, 1000, 1, false)], 0, askedAt);
  return { clock, limit, keys, sent, sync, admit, answer };
}

test('counts that go ahead of a check do not hold up the others', async () => {
  const { clock, sent, sync, admit } = stalled();
  for (let i = 0; i < 100; i++) {
    admit(`busy-${i}`);
    sync.sendFor('a', `busy-${i}`);
  }
  admit('quiet');
  await clock.advance(250);
  expect(sent.at(-1).steps).toMatchObject([{ key: 'quiet', cost: 1 }]);
});

test('a settlement waits only for the count of its own key', async () => {
  const { sync, admit, answer } = stalled();
  const confirmed = [];
  for (const key of ['x', 'y']) {
    admit(key);
    sync.confirm('a', key).then(() => confirmed.push(key));
  }
  answer(1, 999);
  await nextTurn();
  expect(confirmed).toEqual(['y']);
});

test('a count that was overtaken on its way still tells that the key is full', () => {
  const { limit, keys, sync, admit, answer } = stalled();
  admit('k');
  sync.sendFor('a', 'k');
  keys.hear(step(limit, 'k', PEEK, 0), verdict(true, 900, 0, 1000, 1, false), 5, 5);
  answer(0, 0, 1);
  expect(keys.take(limit, 'k', 1, 10)).toBeUndefined();
});

test('keys that an outage left in doubt are asked about once the store is back, and make room', () => {
  const { limit, keys, sent, sync } = stalled();
  const heard = verdict(true, 999, 0, 1e9, 1, false);
  const names = Array.from({ length: 95_000 }, (_, i) => `${i}`);
  for (const key of names) {
    keys.hear(step(limit, key, PEEK, 0), heard, 0, 0);
    keys.hear(step(limit, key, PEEK, 0), { ...heard, degraded: true }, 0, 0);
  }
  expect(keys.sweep(1, false)).toEqual([]);
  keys.hear(step(limit, 'back', PEEK, 0), heard, 1, 1);
  for (let tick = 0; tick < 128; tick++) {
    sync.ask(keys.sweep(2, false));
    for (const { steps, waiter } of sent.splice(0))
      waiter.answer(
        steps.map(() => heard),
        0,
        2,
      );
  }
  expect(names.filter((key) => keys.get('a', key)).length).toBeLessThanOrEqual(90_000);
});

test('counts are still sent after fake timers are removed', async () => {
  const weir = await embed({ limits: { a: optimistic(100_000), b: optimistic(5) } });
  onTestFinished(() => weir.close());
  const other = weir.connect();
  vi.useFakeTimers();
  for (const rule of ['a', 'b']) weir.tryLocal(rule, 'k');
  vi.useRealTimers();
  await until(
    'both are charged',
    async () => (await left(other, 'a', 'k')) + (await left(other, 'b', 'k')) === 100_003,
  );
});

const entry = (rule, key) => ({ limit: { rule }, key, hash: 0, next: undefined });

test('the table holds what a Map would', () => {
  const action = fc.tuple(fc.boolean(), fc.constantFrom('a', 'b'), fc.nat(300).map(String));
  const property = fc.property(fc.array(action, { maxLength: 2000, size: 'max' }), (actions) => {
    const [table, model] = [new KeyTable(), new Map()];
    for (const [keep, rule, key] of actions) {
      const found = table.get(rule, key);
      expect(found).toBe(model.get(rule + key));
      if (found && !keep && model.delete(rule + key)) table.delete(found);
      if (!found) table.add(model.set(rule + key, entry(rule, key)).get(rule + key));
    }
    for (let i = 0; i < 64; i++) table.sweep(({ limit }) => limit.rule === 'a');
    expect(table.size).toBe([...model.keys()].filter((name) => name.startsWith('b')).length);
  });
  fc.assert(property, { seed: 1, numRuns: 20 });
});

test('keys that are chosen to collide are turned away', () => {
  const table = new KeyTable();
  const colliding = Array.from({ length: 100_000 }, (_, i) => `${i}`).filter((key) => (hash(key) >>> 2) % 1024 === 0);
  expect(colliding.length).toBeGreaterThan(50);
  expect(colliding.filter((key) => table.add(entry('a', key)))).toHaveLength(16);
});
