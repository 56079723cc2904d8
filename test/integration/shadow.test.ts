import { afterAll, expect, test } from 'vitest';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterAll(() => stage.close());

const limits = {
  trial: { limit: 1, per: '1h', shadow: true },
  wide: { limit: 9, per: '1h', shadow: true },
  three: { limit: 3, per: '1h' },
};

test.each([
  ['trial', 'three'],
  ['three', 'trial'],
])('of %s and %s, the enforced rule gives the numbers', async (...rules) => {
  const { address } = await stage.node({ rules: { limits } });
  const [weir, plain] = [await stage.client(address), stage.plain(address)];
  const checks = rules.map((rule) => ({ rule, key: 'a' }));
  expect(await weir.acquireAll(checks)).toMatchObject({ reason: 'allowed', rule: 'three', remaining: 2 });
  const second = await weir.acquireAll(checks);
  expect(second).toMatchObject({ allowed: true, reason: 'shadow', rule: 'three', remaining: 1 });
  expect(second.checks.filter(({ reason }) => reason === 'shadow')).toMatchObject([{ rule: 'trial' }]);
  expect(await plain.acquire({ checks })).toMatchObject({ allowed: true, reason: 'shadow', rule: 'three' });
  expect(await weir.acquireAll(checks)).toMatchObject({ allowed: false, reason: 'over-limit', rule: 'three' });
  const shadows = ['wide', 'trial'].map((rule) => ({ rule, key: 'a' }));
  expect(await weir.acquireAll(shadows)).toMatchObject({ allowed: true, reason: 'shadow', rule: 'trial' });
});
