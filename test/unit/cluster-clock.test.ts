import { afterEach, expect, test, vi } from 'vitest';
import { ReportRequest } from '../../proto/gen/weir/v1/limiter.js';
import { steadyNow } from '../../runtime/clock.js';
import { ClusterClock } from '../../server/cluster/clock.js';
import { loneEngine } from '../rig/engine.js';
import { Stage } from '../rig/stage.js';
import { db, rules, trouble } from '../rig/trouble.js';

const MINUTE = 60_000;
const stage = new Stage();
afterEach(async () => {
  vi.useRealTimers();
  await stage.close();
});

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
