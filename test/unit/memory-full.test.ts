import { expect, onTestFinished, test } from 'vitest';
import { compileLimit } from '../../core/limits/limit.js';
import { CHARGE, step } from '../../core/limits/step.js';
import { MemoryStore } from '../../server/store/memory.js';

function full(maxKeys) {
  const clock = { time: 1e12, now: () => clock.time, graceMs: 0 };
  const store = new MemoryStore(maxKeys, clock);
  onTestFinished(() => store.close());
  let next = 0;
  /** Charges new keys, and returns a function that counts those still held. */
  const add = (rule, count, per = '30d', length = 0) => {
    const limit = compileLimit(rule, { limit: rule === 'tenant' ? 1000 : 5, per });
    const keys = Array.from({ length: count }, () => `${next++}`.padEnd(length));
    store.apply(keys.map((key) => step(limit, key, CHARGE, 1)));
    return () => keys.filter((key) => store.table.get(`${rule}:${key}`)).length;
  };
  return { store, clock, add };
}

const shapes = [100, 1000, 1900].flatMap((tenants) => ['15m', '365d'].map((per) => [tenants, per]));

test.each(shapes)('%i tenants outlast a flood of keys that last %s, whichever comes first', (count, per) => {
  for (const floodFirst of [false, true]) {
    const { store, add } = full(2000);
    if (floodFirst) add('login', 20_000, per);
    const held = add('tenant', count);
    add('login', 20_000, per);
    add('login', 2000, per, 1000);
    expect(held()).toBe(count);
    expect(store.table.size).toBeLessThanOrEqual(2000);
  }
});

test('tenants that arrive during a flood outlast it, and floods on other rules', () => {
  const { add } = full(2000);
  const held = Array.from({ length: 100 }, () => {
    add('login', 200);
    return add('tenant', 10);
  }).slice(20);
  add('#once', 20_000);
  add('login', 20_000);
  expect(held.map((each) => each())).toEqual(held.map(() => 10));
});

test('a rule can count in a table that another has filled without overflowing', () => {
  const { add } = full(2000);
  add('login', 2000);
  expect(add('tenant', 15)()).toBe(15);
});

test("a flood is forgotten once its keys have expired, and the rule's later keys are safe from the next", () => {
  const { store, clock, add } = full(2000);
  const steady = add('login', 1, '365d');
  store.table.pin('login:0', clock.time, clock.time);
  add('login', 20_000, '1m');
  clock.time += 120_000;
  store.table.sweep(clock.time, 2000);
  const held = add('login', 1000);
  add('search', 20_000);
  expect(steady()).toBe(1);
  expect(held()).toBeGreaterThanOrEqual(990);
});

test('an eviction is a problem for five minutes', () => {
  const { store, clock, add } = full(10);
  add('login', 10);
  expect(store.problems).toEqual([]);
  add('login', 1);
  expect(store.problems).toMatchObject([{ kind: 'memory-full' }]);
  clock.time += 300_000;
  expect(store.problems).toEqual([]);
});
