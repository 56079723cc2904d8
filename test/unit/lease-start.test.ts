import { expect, onTestFinished, test, vi } from 'vitest';
import { LeaseTable } from '../../client/leases/lease-table.js';
import { embed } from '../../server/index.js';

test.each([
  ['a token bucket', { limit: 1e8, per: '1s', burst: 1e9 }],
  ['a plain rule', { limit: 1e10, per: '1m' }],
])('a lone caller on %s with room to spare waits for few answers, also after a pause', async (_, api) => {
  const weir = await embed({ limits: { api } }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  for (const pause of ['1s', '700ms', '1s']) {
    let waits = 0;
    for (let i = 0; i < 100_000; i++) {
      if (weir.tryLocal('api', 'a')) continue;
      waits++;
      await weir.acquire('api', 'a');
      await weir.advance(0.2);
    }
    expect(waits).toBeLessThan(10);
    await weir.advance(pause);
  }
});

const BUCKET = { limit: 1e8, per: '1s', burst: 1e9 };
const [ROUND_TRIP_MS, CALL_MS] = [0.15, 0.004];

/** One caller that awaits each call. Gives, for each second, its calls, the round trips that it waited for, and new leases. */
async function loneCaller(api, keyOf: (call: number) => number, seconds: number) {
  const weir = await embed({ limits: { api } }, { clock: 'manual' });
  const opened = vi.spyOn(LeaseTable.prototype, 'open');
  onTestFinished(() => opened.mockRestore());
  onTestFinished(() => weir.close());
  const run = Array.from({ length: seconds }, () => ({ calls: 0, waits: 0, opened: 0 }));
  let call = 0;
  for (const second of run) {
    for (let ms = 0; ms < 1000; ms += 5) {
      for (let spentMs = 0; spentMs < 5; spentMs += CALL_MS) {
        const key = `${keyOf(call++)}`;
        second.calls++;
        if (weir.tryLocal('api', key)?.allowed) continue;
        if (!(await weir.acquire('api', key)).allowed) throw new Error(`${key} was refused`);
        second.waits++;
        spentMs += ROUND_TRIP_MS;
      }
      await weir.advance(5);
    }
    second.opened = opened.mock.calls.length;
    opened.mockClear();
  }
  return run;
}

/** From 0 up to 1. */
function seeded(): () => number {
  let seed = 1;
  return () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed / 2_147_483_647;
  };
}

test.each([
  ['a token bucket', 1000, 2, BUCKET],
  ['a token bucket', 10_000, 4, BUCKET],
  ['a plain rule', 3000, 2, { limit: 1e10, per: '1m' }],
  ['a plain rule', 10_000, 4, { limit: 1e10, per: '1m' }],
])('a lone caller on %s has leases on its %i keys by second %i', { timeout: 60_000 }, async (_, keys, seconds, api) => {
  const { calls, waits } = (await loneCaller(api, (call) => call % keys, seconds)).at(-1);
  expect(waits / calls).toBeLessThan(0.001);
});

test.each([
  // Only the head, where a key has ten calls a second or so.
  ['a Zipf over a million keys', 600, (random) => Math.floor(1e6 ** random)],
  // Only the few that look busy by chance.
  ['an even spread over 100,000 keys', 10, (random) => Math.floor(1e5 * random)],
])('the rare keys of %s get no leases', { timeout: 60_000 }, async (_, most, keyOf) => {
  const random = seeded();
  const run = await loneCaller(BUCKET, () => keyOf(random()), 5);
  for (const { opened } of run) expect(opened).toBeLessThanOrEqual(most);
});

test('a key that is not busy gets no lease if its limit has little room', async () => {
  const run = await loneCaller({ limit: 50, per: '1s', burst: 50 }, (call) => call % 3000, 2);
  expect(run.map(({ opened }) => opened)).toEqual([0, 0]);
});
