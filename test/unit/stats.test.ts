import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { KeySample, withinRoom } from '../../client/limits/key-sample.js';
import { SAMPLED_KEYS } from '../../core/usage/sampled-keys.js';
import { Usage } from '../../proto/gen/weir/v1/limiter.js';
import { steadyNow } from '../../runtime/clock.js';
import { InProcessCoordination } from '../../server/cluster/in-process.js';
import { assembleEngine } from '../../server/engine/assemble.js';
import { keyCounts } from '../../server/stats/key-counts.js';
import { Metrics } from '../../server/stats/metrics.js';
import { Monitor } from '../../server/stats/monitor.js';
import { RefusalLog } from '../../server/stats/refusal-log.js';
import { BY_CALLS, BY_REFUSALS, KeySketch } from '../../server/stats/sketch.js';
import { Traffic } from '../../server/stats/traffic.js';
import { recordedLog } from '../rig/log.js';
import { until } from '../rig/servers.js';
import { ManualStoreClock, memoryStore } from '../rig/stores.js';

const T = 1_800_000_000_000;
const counts = (key, allowed, refused) => ({ key, allowed, refused, shadowed: 0, scale: 1, variance: 0 });

beforeEach(() => {
  let seed = 1;
  vi.spyOn(Math, 'random').mockImplementation(() => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed / 2_147_483_647;
  });
});
afterEach(() => vi.restoreAllMocks());

test.each([4, 12, 1000])('each of %i calls is as likely to be sampled', (calls) => {
  const sample = new KeySample();
  const quarters = [0, 0, 0, 0];
  for (let round = 0; round < 2000; round++) {
    for (let i = 0; i < calls; i++) sample.add(`${Math.floor((4 * i) / calls)}`);
    for (const key of sample.take()) quarters[key]++;
  }
  for (const count of quarters) expect(count / (2000 * Math.min(calls, SAMPLED_KEYS))).toBeCloseTo(0.25, 1.5);
});

test('long keys on many rules do not make a report large', () => {
  const keys = Array(SAMPLED_KEYS).fill('k'.repeat(1024));
  const usage = Array.from({ length: 1024 }, () => Usage.fromPartial({ allowed: 9, allowedKeys: keys }));
  expect(withinRoom(usage).flatMap((entry) => entry.allowedKeys)).toHaveLength(64);
  expect(usage.at(-1)!.allowed).toBe(9);
});

test('a key with 1% of the calls stands out of a flood of new keys, in bounded memory, and is then forgotten', () => {
  const sketch = new KeySketch(BY_CALLS);
  for (let i = 0; i < 200_000; i++) sketch.add('api', counts(i % 100 === 0 ? 'whale' : `k${i}`, 1, 0), T + i / 20);
  const [first] = sketch.top(1, '', T + 9999);
  expect(first).toMatchObject({ key: 'whale', allowedPerSecond: expect.closeTo(200, -1) });
  expect(sketch.size).toBeLessThanOrEqual(2048);
  expect(sketch.top(1, '', T + 15_000)).toEqual([]);
});

test('only refused keys are among the most refused', () => {
  const sketch = new KeySketch(BY_REFUSALS);
  sketch.add('api', counts('mallory', 0, 50), T);
  sketch.add('api', counts('mallory', 5, 0), T);
  sketch.add('api', counts('alice', 1000, 0), T);
  expect(sketch.top(9, '', T + 5000)).toEqual([
    { rule: 'api', key: 'mallory', allowedPerSecond: 1, refusedPerSecond: 10, shadowedPerSecond: 0 },
  ]);
});

/** Ten seconds of 1,000 calls a second, from an SDK that sends only a sample of their keys. */
function busiestOfSample(keyOf) {
  const [sample, sketch] = [new KeySample(), new KeySketch(BY_CALLS)];
  for (let i = 0; i < 10_000; i++) {
    sample.add(keyOf(i));
    if (i % 100 < 99) continue;
    const usage = Usage.fromPartial({ allowed: 100, allowedKeys: sample.take() });
    for (const each of keyCounts(usage)) sketch.add('api', each, T + i);
  }
  return sketch.top(1, '', T + 9999)[0];
}

test("an older SDK's sample gives a heavy key its rate, and no light key more than its own", () => {
  expect(busiestOfSample((i) => `k${i % 1000}`).allowedPerSecond).toBeLessThanOrEqual(1);
  expect(busiestOfSample((i) => `k${i % 100}`).allowedPerSecond).toBeLessThanOrEqual(10);
  expect(busiestOfSample((i) => (i % 2 ? 'whale' : `k${i}`))).toMatchObject({
    key: 'whale',
    allowedPerSecond: expect.closeTo(500, -2),
  });
});

test('history holds whole seconds, and shows nothing of an earlier lap', () => {
  const history = new Traffic();
  const add = (rule, allowed, at) => history.add(Usage.fromPartial({ rule, allowed }), T + at * 1000);
  const read = (at) => history.read(3, 1, '', T + at * 1000).rules.map(({ rule, allowed }) => [rule, allowed]);
  add('a', 5, 0);
  add('b', 1, 0.5);
  add('a', 7, 2.5);
  expect(read(2.9)).toEqual([['a', [0, 5, 0]]]);
  expect(read(3)).toEqual([['a', [5, 0, 7]]]);
  expect(read(124)).toEqual([]);
  add('a', 2, 122);
  expect(read(124)).toEqual([['a', [0, 2, 0]]]);
});

test('the log of refusals has a bound for each rule and in all', () => {
  const { log, text } = recordedLog();
  const refusals = new RefusalLog(log);
  const flood = (rules, now) => {
    for (let i = 0; i < 1000; i++)
      refusals.add(Usage.fromPartial({ rule: `r${i % rules}`, refusedKeys: [`k${i}`] }), now);
    return text().trim().split('\n').length;
  };
  expect([flood(1, T), flood(50, T + 1), flood(1, T + 10_000)]).toEqual([5, 20, 25]);
});

test('nothing is remembered of an open breaker once its state is dropped with its rule', async () => {
  const { log } = recordedLog();
  const monitor = new Monitor(new Metrics(), log);
  const memory = memoryStore(new ManualStoreClock());
  const { engine } = assembleEngine({ coordination: new InProcessCoordination(), memory, observer: monitor, log });
  const { breakerStates, bans, client } = engine;
  onTestFinished(() => Promise.all([breakerStates, bans, client, memory].map((part) => part.close())));
  monitor.watch(engine);
  const open = (since) =>
    breakerStates.publish({
      name: 'gone',
      key: 'a',
      state: { name: 'open', since, trips: 1, suspects: [], cause: '' },
    });
  await open(1);
  await until('its state is dropped', () => breakerStates.records.length === 0);
  await open(steadyNow());
  const { transitions } = monitor.stats(engine, { seconds: 1, rules: 1, keys: 1, rule: '', patterns: [] });
  expect(transitions).toMatchObject([{ from: 'closed', to: 'open' }]);
});
