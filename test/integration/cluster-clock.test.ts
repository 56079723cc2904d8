// Bans and open times last as long as their rules say, whatever a node's own clock says.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { ReportRequest } from '../../proto/gen/weir/v1/limiter.js';
import { steadyNow } from '../../runtime/clock.js';
import { ClusterClock } from '../../server/cluster/clock.js';
import { adminClient } from '../rig/admin.js';
import { loneEngine } from '../rig/engine.js';
import { freePort, Program, scratchFolder } from '../rig/processes.js';
import { rulesFile, startEtcd, startRedis, until, WEIR } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';

const MINUTE = 60_000;
const stage = new Stage();
afterEach(async () => {
  vi.useRealTimers();
  await stage.close();
});

const rules = {
  breakers: { db: { failures: 1, openFor: '5m', maxOpenFor: '5m' } },
  limits: { login: { limit: 1, per: '1h' } },
  policies: {
    p: {
      trustedProxies: 'none' as const,
      limits: [{ rule: 'login', by: ['ip' as const], ban: { after: 2, within: '1m', for: '5m' } }],
    },
  },
};
const db = { name: 'db', key: '' };
const trouble = { strikes: [{ rule: 'login', key: 'k', count: 2 }], outcomes: [{ breaker: db, failures: 1 }] };

test("the clock follows the store's, and jitter and slow answers do not move it", () => {
  vi.useFakeTimers();
  const clock = new ClusterClock();
  const store = () => steadyNow() + 10 * MINUTE;
  const ask = (outMs, backMs) => {
    vi.advanceTimersByTime(outMs);
    const time = store();
    vi.advanceTimersByTime(backMs);
    clock.follow(time, outMs + backMs);
    return store() - clock.now();
  };
  expect(ask(0, 3000)).toBeLessThanOrEqual(3000);
  expect(ask(1, 1)).toBe(1);
  expect([ask(5000, 1), ask(1, 5000), ask(3, 40), ask(40, 3)]).toEqual([1, 1, 1, 1]);
});

test('a cluster node follows the wall clock until it has heard the store, and a lone node never does', () => {
  vi.useFakeTimers({ now: Math.floor(steadyNow()), toFake: ['Date'] });
  const [lone, member, informed] = [new ClusterClock(), new ClusterClock(true), new ClusterClock(true)];
  informed.follow(steadyNow(), 0);
  vi.setSystemTime(Date.now() + 10 * MINUTE);
  const minutes = (clock) => Math.round(Math.abs(clock.now() - steadyNow()) / MINUTE);
  expect([lone, member, informed].map(minutes)).toEqual([0, 10, 0]);
});

test.each([
  [10, 'before'],
  [-10, 'before'],
  [10, 'after'],
  [-10, 'after'],
])('the store is %d minutes off, and is first heard %s a ban and a trip', async (minutes, when) => {
  vi.useFakeTimers();
  const engine = await loneEngine(stage, rules);
  const hear = () => engine.view.clock.follow(steadyNow() + minutes * MINUTE, 0);
  if (when === 'before') hear();
  await engine.report(ReportRequest.fromPartial(trouble));
  await vi.advanceTimersByTimeAsync(MINUTE);
  hear();
  const seen = () => [engine.bans.isBanned('login', 'k'), engine.breakerStates.describe(db).state];
  expect(engine.client.bans.leftMs('login', 'k') / MINUTE).toBeCloseTo(4);
  expect(engine.breakerStates.describe(db).ageMs / MINUTE).toBeCloseTo(1);
  await vi.advanceTimersByTimeAsync(4 * MINUTE - 1000);
  expect(seen()).toEqual([true, 'open']);
  await vi.advanceTimersByTimeAsync(2000);
  expect(seen()).toEqual([false, 'half-open']);
});

test('a node starts 10 minutes slow, and its clock is then set right', async () => {
  const [redis, etcd] = await Promise.all([startRedis(), startEtcd()]);
  const preload = join(scratchFolder(), 'slow.cjs');
  writeFileSync(
    preload,
    `let slow = ${10 * MINUTE};
    const now = Date.now;
    Date.now = () => now() - slow;
    Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin - slow });
    process.on('SIGUSR2', () => { slow = 0; console.log('set right'); });`,
  );
  const listen = `127.0.0.1:${await freePort()}`;
  const stores = ['--redis', redis.url, '--etcd', etcd.url, '--store-timeout', '20s'];
  const args = ['--require', preload, WEIR, 'serve', '--rules', rulesFile(rules), '--listen', listen, ...stores];
  const slow = await new Program(process.execPath, args, /Weir is listening/).start();
  await stage.plain(listen).report(trouble);
  slow.signal('SIGUSR2');
  await until('its clock is right', () => slow.output.includes('set right'));
  await stage.plain(listen).report({ strikes: [{ rule: 'login', key: 'later', count: 2 }] });

  const other = await stage.node({ redis: redis.url, etcd: etcd.url });
  const { call } = stage.keep(adminClient(other.address));
  await until('the other node has both bans', async () => (await call('listBans')).bans.length === 2);
  for (const { leftMs } of (await call('listBans')).bans) expect(Math.ceil((leftMs - 2000) / MINUTE)).toBe(5);
  await until('it is open', async () => (await call('listBreakers')).breakers[0].ageMs < MINUTE);
  expect((await stage.plain(other.address).acquire({ breaker: db })).retryAfterMs).toBeGreaterThan(4 * MINUTE);
});
