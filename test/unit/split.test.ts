import { expect, test } from 'vitest';
import { compileLimit } from '../../core/limits/limit.js';
import { CHARGE, join, PEEK, step } from '../../core/limits/step.js';
import { SplitStore } from '../../server/store/split.js';
import { ManualStoreClock, memoryStore } from '../rig/stores.js';

const limit = compileLimit('ten', { limit: 10, per: '1h' });
const request = (...checks) => join(checks.map(([key, cost]) => step(limit, key, CHARGE, cost)));

/** Each key is a part of its own. The part `down` fails before the others answer. */
function split() {
  const memory = memoryStore(new ManualStoreClock());
  const store = new SplitStore(
    (s) => s.key,
    async (part, steps) => {
      if (part === 'down') throw new Error('this part is down');
      await new Promise(setImmediate);
      return memory.apply(steps);
    },
  );
  const left = async (...keys) =>
    (await memory.apply(keys.map((key) => step(limit, key, PEEK, 1)))).map((v) => v.remaining);
  return { store, left };
}

test('a request that one part refuses is refunded in the others', async () => {
  const { store, left } = split();
  await store.apply(request(['a', 1], ['b', 8]));
  const verdicts = await store.apply([...request(['a', 3], ['b', 3]), ...request(['c', 2])]);
  expect(verdicts).toMatchObject([{ remaining: 9 }, { fits: false }, { fits: true }]);
  expect(await left('a', 'b', 'c')).toEqual([9, 2, 8]);
});

test('when a part fails, the others get back what the batch charged, and no more', async () => {
  const { store, left } = split();
  await store.apply(request(['a', 1], ['b', 8]));
  const batch = [...request(['a', 3], ['down', 1]), ...request(['b', 1], ['b', 2]), ...request(['c', 2])];
  await expect(store.apply(batch)).rejects.toThrow('this part is down');
  await new Promise(setImmediate);
  expect(await left('a', 'b', 'c')).toEqual([9, 2, 10]);
});
