// What a client does as time passes, on a manual clock.
import { afterEach, expect, test } from 'vitest';
import { embed } from '../../server/index.js';
import { fail } from '../rig/calls.js';
import { Stage } from '../rig/stage.js';

const stage = new Stage();
afterEach(() => stage.close());

const open = async (rules) => stage.keep(await embed(rules, { clock: 'manual' }));

test('a refusal is remembered for at most a second', async () => {
  const weir = await open({ limits: { ten: { limit: 10, per: '1h' } } });
  await weir.acquire('ten', 'a', { cost: 8 });
  expect((await weir.acquire('ten', 'a', { cost: 5 })).allowed).toBe(false);
  await weir.advance('900ms');
  expect(weir.tryLocal('ten', 'a', { cost: 5 })).toMatchObject({ allowed: false });
  await weir.advance('101ms');
  expect(weir.tryLocal('ten', 'a', { cost: 5 })).toBeUndefined();
});

test.each([
  ['4ms', 'closed'],
  ['6ms', 'open'],
])('where 5ms is slow, calls of %s leave the breaker %s', async (duration, state) => {
  const weir = await open({ breakers: { dep: { slowCall: '5ms', slowCallRate: '100%', minCalls: 2 } } });
  for (let i = 0; i < 2; i++) await weir.protect('dep', () => weir.advance(duration));
  expect(weir.breakerState('dep')).toBe(state);
});

test('the last good result expires', async () => {
  const weir = await open({ breakers: { dep: { consecutiveFailures: 1000, lastGood: { maxAge: '5ms' } } } });
  const call = (fn) => weir.protect('dep', fn, { cacheKey: 'x', fallback: (why) => why.lastGood?.value });
  await call(() => 'ok');
  await weir.advance('4ms');
  expect(await call(fail)).toBe('ok');
  await weir.advance('2ms');
  expect(await call(fail)).toBeUndefined();
});
