import { expect, test } from 'vitest';
import { LeaseTable } from '../../client/leases/lease-table.js';
import { Client } from '../../client/weir.js';
import { DECLINED } from '../../core/leases/terms.js';
import { compileLimit } from '../../core/limits/limit.js';
import { Rules } from '../../core/rules/rules.js';
import { systemClock } from '../../runtime/clock.js';
import { until } from '../rig/servers.js';

const API = { limit: 1e6, per: '1s', burst: 1e6 };

/** A client with a lease on the key `a`. Its node grants `tokens` once, and then answers nothing. */
async function leased(tokens: number) {
  const node = { now: 0, checks: 0, reports: [] };
  const upstream = {
    down: false,
    remote: true,
    apply: (steps) => new Promise(() => (node.checks += steps.length)),
    report: (report) =>
      new Promise((resolve) => {
        const grant = { ...DECLINED, tokens, ttlMs: 1000, renewInMs: 60_000, remaining: 500, chargedAt: 7 };
        if (node.reports.push(report) === 1) resolve({ grants: [grant] });
      }),
  };
  const client = new Client(upstream, undefined, () => {}, { ...systemClock, now: () => node.now });
  client.setRules(new Rules({ limits: { api: API } }));
  for (let i = 0; i < 5; i++) client.tryLocal('api', 'a');
  await until('the grant has come', () => client.tryLocal('api', 'a', { cost: 1 }));
  return { client, node };
}

function spendAll(client): number {
  let calls = 0;
  while (client.tryLocal('api', 'a')) calls++;
  return calls;
}

test('prepaid calls of any cost count down exactly, and the next renewal accounts for them', async () => {
  const { client, node } = await leased(1000);
  const remaining = [1, 300, 1, 7].map((cost) => client.tryLocal('api', 'a', { cost }).remaining);
  expect(remaining).toEqual([1498, 1198, 1197, 1190]);
  expect((await client.acquireAll([{ rule: 'api', key: 'a', cost: 90 }])).remaining).toBe(1100);
  expect(client.tryLocal('api', 'a', { cost: 601 })).toBeUndefined();
  expect(spendAll(client)).toBe(600);
  await until('it has renewed', () => node.reports.length > 1);
  expect(node.reports[1]).toMatchObject({
    renewals: [{ consumed: 1000, held: 0 }],
    usage: [{ allowed: 606, leased: 606 }],
  });
});

test.each([
  [100_000, 64],
  [321, 20],
  [15, 0],
])('of %i tokens that expire while the process stalls, it spends at most %i', async (tokens, most) => {
  const { client, node } = await leased(tokens);
  node.now = 1000;
  expect(spendAll(client)).toBeLessThanOrEqual(most);
});

test('a flood does not pile up behind a renewal, but goes on to the queue that can shed it', async () => {
  const { client, node } = await leased(1);
  for (let i = 0; i < 50_000; i++) client.acquire('api', 'a');
  await until('the batches have left', () => node.checks >= 50_000 - 8192);
  expect(node.checks).toBe(50_000 - 8192);
});

test('a lease that runs dry while a renewal finds it well stocked renews again at once', () => {
  const lease = new LeaseTable(systemClock, () => {}).open(compileLimit('api', API), 'a', 0);
  lease.accept({ ...DECLINED, calm: true, tokens: 2, ttlMs: 1000 }, 0, 1);
  lease.renewal(400, false);
  expect(lease.spend(2, 401)).toBe(true);
  lease.accept({ ...DECLINED, calm: true }, 400, 402);
  expect(lease.miss(false)).toBe(true);
});
