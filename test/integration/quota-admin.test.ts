// What operators see of keys with plans and quotas, and that their commands lose no usage.
import { afterAll, describe, expect, test } from 'vitest';
import { Rules } from '../../core/rules/rules.js';
import { describeRules } from '../../server/cli/describe.js';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { startRedis } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { setStoreClock } from '../rig/store-clock.js';
import { listUsage } from '../rig/usage-list.js';

const stage = new Stage();
afterAll(() => stage.close());

const quota = { limit: 100, resets: 'yearly', plans: { pro: { limit: 1000 } }, notifyAt: ['80%'] };
const limits = {
  quota: { ...quota, overrides: { assigned: { plan: 'pro' } } },
  locking: { limit: 5, resets: 'yearly', lockout: { for: '1h', max: '1d' } },
};

describe.each(['memory', 'Redis'])('on %s', async (store) => {
  const node = await stage.node({ rules: { limits }, redis: store === 'Redis' ? (await startRedis()).url : undefined });
  const [weir, admin] = [await stage.client(node.address), stage.keep(adminClient(node.address))];
  const run = async (...args) => (await runWeir([...args, '--address', node.address])).output;

  test('a key that calls put on a larger plan shows all of its usage', async () => {
    expect(await run('acquire', 'quota', 'k', '--plan', 'pro', '--cost', '900')).toContain('crossed 80%');
    expect(await run('keys', 'inspect', 'quota', 'k')).toMatch(
      /^Limit +100 per year, calendar \(a call may bring another\)\nUsed +900$/m,
    );
    expect(await admin.call('inspectKey', { rule: 'quota', key: 'assigned' })).toMatchObject({
      limit: 1000,
      plan: 'pro',
      varies: false,
    });
    expect(await admin.call('resetKey', { rule: 'quota', key: 'k' })).toMatchObject({ used: 900 });
  });

  test("a lockout shows, and to lift it leaves the quota's usage to be billed", async () => {
    const id = { rule: 'locking', key: 'k' };
    await weir.acquire('locking', 'k', { cost: 4 });
    await weir.acquire('locking', 'k', { cost: 4 });
    expect((await admin.call('inspectKey', id)).bannedMs).toBeGreaterThan(3_000_000);
    expect(await admin.call('liftBan', id)).toMatchObject({ lifted: [id], stored: true });
    expect(await admin.call('inspectKey', id)).toMatchObject({ used: 4, bannedMs: 0 });
  });
});

test('rules check tells of marks and lockouts', () => {
  expect(describeRules(new Rules({ limits }))).toMatch(/^quota: .*notifies at 80%;.*^locking: .*lockout 1h to 1d;/ms);
});

describe('once a period that began on an anchor has ended', () => {
  const year = new Date().getUTCFullYear() + 1;
  const anchor = '2020-03-15';
  const rules = { limits: { q: { ...quota, resets: 'monthly' } } };

  /** The key uses 40 on 10 March. On a later day `between` runs, and the key calls again. Gives what is to be billed. */
  async function billedAfter(month, day, between) {
    const redis = await startRedis();
    const nodeAt = async (time) => {
      await setStoreClock(redis, time);
      const { address } = await stage.node({ rules, redis: redis.url });
      return { address, weir: await stage.client(address) };
    };
    const decision = await (await nodeAt(Date.UTC(year, 2, 10))).weir.acquire('q', 'k', { anchor, cost: 40 });
    const { address, weir } = await nodeAt(Date.UTC(year, month - 1, day));
    await between(weir, decision);
    await weir.acquire('q', 'k', { anchor });
    return (await listUsage([stage.keep(adminClient(address))], { rule: 'q', previous: true }))[0]?.used;
  }

  test('a reset keeps its figure', async () => {
    expect(await billedAfter(4, 2, (weir) => weir.reset('q', 'k'))).toBe(40);
  });

  test('so does a settlement that leaves out the anchor', async () => {
    expect(await billedAfter(3, 16, (weir, { terms: _, ...decision }) => weir.settle(decision, 55))).toBe(55);
  });
});
