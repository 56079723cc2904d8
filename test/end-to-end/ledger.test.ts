// What callers were admitted and settled, by their own count, against `weir usage`.
import { afterAll, expect, test } from 'vitest';
import { adminClient } from '../rig/admin.js';
import { runWeir } from '../rig/cli.js';
import { TcpProxy } from '../rig/proxy.js';
import { metric, rulesFile, spawnNode, startEtcd, startRedis, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { setStoreClock } from '../rig/store-clock.js';
import { stored } from '../rig/usage.js';

const stage = new Stage();
afterAll(() => stage.close());

const DAY_MS = 86_400_000;
const LIMITS = { free: 150, pro: 2000, scale: 1_000_000 };
const MARKS = { '50%': 0.5, '90%': 0.9 };
const plans = Object.fromEntries(Object.entries(LIMITS).map(([name, limit]) => [name, { limit }]));
const rules = { limits: { monthly: { limit: 1, resets: 'monthly', plans, notifyAt: Object.keys(MARKS) } } };
const year = new Date().getUTCFullYear() + 1;
/** Tenants with no anchor start a month while all is well, and those with one while Redis is down. */
const [FIRST, FIFTEENTH] = [1, 15].map((day) => Date.UTC(year, 2, day));
const tenants = Array.from({ length: 24 }, (_, i) => ({
  key: `tenant-${i}`,
  terms: { plan: Object.keys(LIMITS)[i % 3], anchor: i % 2 ? '2020-01-15' : undefined },
  turnsAt: i % 2 ? FIFTEENTH : FIRST,
}));

test("the export equals the callers' ledger, across a month's end, a Redis outage and a rolling restart", async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  let storeTime = await setStoreClock(redis, FIRST - DAY_MS);
  const proxy = stage.keep(await TcpProxy.open(redis.port));
  const flags = ['--rules', rulesFile(rules), '--redis', `redis://${proxy.address}`, '--etcd', etcd.url];
  const nodes = await Promise.all([0, 1, 2].map(() => spawnNode(...flags, '--store-timeout', '1s')));
  const allOwnShards = async () =>
    !(await Promise.all(nodes.map(({ http }) => metric(http, 'weir_shards')))).includes(0);
  await until('the shards are spread', allOwnShards);
  const addresses = nodes.map(({ address }) => address);
  const clients = await Promise.all(
    addresses.map((_, i) => stage.client([...addresses.slice(i), ...addresses.slice(0, i)].join())),
  );
  const allStored = () => Promise.all(clients.map((weir) => stored(weir, 'monthly')));

  let seed = 1;
  const below = (count) => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed % count;
  };
  const ledger = { previous: {}, present: {} };
  const [told, due] = [[] as string[], new Set<string>()];
  const unsettled: (() => Promise<void>)[] = [];
  const seen = { calls: 0, refused: 0, degraded: 0 };

  async function call() {
    const [weir, { key, terms, turnsAt }] = [clients[below(3)], tenants[below(tenants.length)]];
    const cost = [1, 1, 5, 20][below(4)];
    const decision = await weir.acquire('monthly', key, { ...terms, cost });
    // A refusal has no time, but tells of its period's end.
    const time = !decision.allowed
      ? storeTime() + decision.resetMs - DAY_MS
      : decision.degraded
        ? storeTime()
        : decision.chargedAt;
    const period = time < turnsAt ? 'previous' : 'present';
    seen.calls++;
    told.push(...(decision.crossed ?? []).map((mark) => `${key} ${period} ${mark}`));
    if (!decision.allowed) return void seen.refused++;
    if (decision.degraded) seen.degraded++;
    for (const [mark, part] of Object.entries(MARKS)) {
      if (!decision.degraded && decision.used >= part * decision.limit) due.add(`${key} ${period} ${mark}`);
    }
    ledger[period][key] = (ledger[period][key] ?? 0) + cost;
    if (below(3) > 0) return;
    unsettled.push(async () => {
      const actual = below(2 * cost + 1);
      expect(await weir.settle(decision, actual)).toBe(true);
      ledger[period][key] += actual - cost;
    });
  }
  const settleOne = () => unsettled.splice(below(unsettled.length), 1)[0]();
  /** Calls and settles during `act`, and for 200 calls before and after. Some settlements always wait for later. */
  async function busy(act: () => unknown = () => {}) {
    let on = true;
    const callers = Array.from({ length: 6 }, async () => {
      while (on) await (unsettled.length > 60 ? settleOne() : call());
    });
    const someCalls = (least = seen.calls + 200) => until('calls are made', () => seen.calls > least);
    const play = someCalls()
      .then(act)
      .then(() => someCalls());
    await Promise.all([...callers, play.finally(() => (on = false))]);
  }

  await busy();
  storeTime = await setStoreClock(redis, FIRST - 1500);
  await busy(() => until('the month ends', () => storeTime() > FIRST));

  storeTime = await setStoreClock(redis, FIFTEENTH - 3_600_000);
  await busy();
  // A caller cannot tell the period of a degraded call that is made at the turn, so none is.
  const LEAD_MS = 8000;
  storeTime = await setStoreClock(redis, FIFTEENTH - LEAD_MS);
  // Each node reads the store's clock before it lists usage.
  for (const address of addresses) await stage.keep(adminClient(address)).call('listUsage', { rule: 'monthly' });
  // A store's clock that is ahead of Redis's runs only while nodes call it.
  const ticking = setInterval(() => setStoreClock(redis, storeTime()), 500);
  await Promise.all(Array.from({ length: 30 }, call).concat(Promise.resolve().then(() => proxy.cut())));
  for (let left = 300; left > 0 && storeTime() < FIFTEENTH - 2000; left--) await (left % 4 ? call() : settleOne());
  await until('the month ends', () => storeTime() > FIFTEENTH + 1000);
  await busy(() => proxy.mend());
  await allStored();
  clearInterval(ticking);

  await busy(async () => {
    for (const node of nodes) {
      expect(await node.stop('SIGTERM')).toBe(0);
      await node.start();
      await until('the shards are spread', allOwnShards);
    }
  });
  while (unsettled.length > 0) await settleOne();
  await Promise.all(clients.map((weir) => weir.close()));

  for (const period of ['previous', 'present']) {
    const args = ['usage', 'monthly', '--json', '--address', addresses.join()];
    const { code, output } = await runWeir(period === 'previous' ? [...args, '--previous'] : args);
    expect(code, output).toBe(0);
    const rows = JSON.parse(output);
    expect(Object.fromEntries(rows.map(({ key, used }) => [key, used])), period).toEqual(ledger[period]);
    for (const { key, limit, start, end } of rows) {
      const { terms, turnsAt } = tenants.find((tenant) => tenant.key === key)!;
      expect([limit, Date.parse(period === 'previous' ? end : start)]).toEqual([LIMITS[terms.plan], turnsAt]);
    }
  }
  expect(told).toEqual([...new Set(told)]);
  expect(told).toEqual(expect.arrayContaining([...due]));
  expect(Math.min(due.size, seen.refused, seen.degraded)).toBeGreaterThan(10);
}, 120_000);
