import { afterAll, expect, test } from 'vitest';
import { CHARGE, step } from '../../core/limits/step.js';
import { Rule } from '../../core/rules/rules.js';
import { Renewal } from '../../proto/gen/weir/v1/limiter.js';
import { systemClock } from '../../runtime/clock.js';
import { readRulesFile } from '../../server/config/file.js';
import { LeaseAllocator } from '../../server/leases/allocator.js';
import { rulesFile } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { ManualStoreClock, memoryStore } from '../rig/stores.js';

const stage = new Stage();
afterAll(() => stage.close());

test.each([
  ['larger than 41943040 bytes', `limits: {}\n#${'x'.repeat(40 * 2 ** 20)}`],
  ['nested more than 64 deep', `limits: ${'['.repeat(100)}${']'.repeat(100)}`],
  ['nested more than 64 deep', `limits: ${'['.repeat(1e6)}`],
  ['nested more than 64 deep', `limits:\n  ${'- '.repeat(1e6)}a`],
  [
    '1048576 bytes as JSON',
    `limits:\n${Array.from({ length: 7000 }, (_, i) => `  ${`r${i}`.padEnd(128, 'x')}: {limit: 1, per: 1s}`).join('\n')}`,
  ],
])('a rules file: %s', async (cause, text) => {
  await expect(readRulesFile(rulesFile(text))).rejects.toThrow(cause);
});

/** An owner and a store for which time stands still. */
function frozenAllocator() {
  const store = stage.keep(memoryStore(new ManualStoreClock()));
  const leases = stage.keep(new LeaseAllocator(store, { ...systemClock, now: () => 1000 }));
  const rule = new Rule('fast', { limit: 1e4, per: '1s', burst: 1e4 });
  const limit = rule.base;
  const limits = new Map([['fast', rule]]);
  let sequence = 0;
  const renew = async (client, fields) => {
    const renewal = Renewal.fromPartial({ rule: 'fast', demand: 1000, ...fields });
    return (await leases.renew(client, ++sequence, [renewal], limits))[0];
  };
  const charge = async (cost) => (await store.apply([step(limit, '', CHARGE, cost, 0)]))[0];
  return { renew, charge };
}

test('an owner gives one client 10,000 leases', async () => {
  const { renew } = frozenAllocator();
  for (let i = 0; i < 10_000; i++) expect((await renew('greedy', { key: `${i}` })).tokens).toBeGreaterThan(0);
  expect((await renew('greedy', { key: 'more' })).tokens).toBe(0);
  expect((await renew('greedy', { key: '0' })).ttlMs).toBeGreaterThan(0);
  expect((await renew('other', { key: 'more' })).tokens).toBeGreaterThan(0);
  await renew('greedy', { key: '0', release: true });
  expect((await renew('greedy', { key: 'more' })).tokens).toBeGreaterThan(0);
});

test('no renewal hands back more than was leased', async () => {
  const { renew, charge } = frozenAllocator();
  await charge(5000);
  await renew('stranger', { held: 1e9, demand: 0 });
  await renew('stranger', { returned: 1e9, release: true });
  expect((await charge(0)).remaining).toBe(5000);
  expect((await renew('holder', {})).tokens).toBeGreaterThan(10);
  await renew('holder', { consumed: 10, held: 1e9 });
  for (let i = 0; i < 3; i++) await renew('holder', { returned: 1e9, held: 1e9, release: i > 0 });
  expect((await charge(0)).remaining).toBe(4990);
});
