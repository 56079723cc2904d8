import { Metadata } from '@grpc/grpc-js';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { pushbackIn } from '../../client/protect/retry-after.js';
import { embed } from '../../server/index.js';

async function start(dep) {
  const limits = { api: { limit: 10, per: '1s', burst: 10, mode: 'exact' } };
  const weir = await embed({ limits, breakers: { dep: { limit: 'api', ...dep } } }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  const call = (fn, options = {}) => weir.protect('dep', fn, { fallback: (why) => why.reason, ...options });
  return { weir, call };
}

const ok = () => 'ok';
const tooMany = (after, status = 429) => new Response('', { status, headers: { 'Retry-After': after } });

describe('waiting for the limit', () => {
  test('is no slow call, and holds no slot', async () => {
    const slow = { slowCall: '100ms', slowCallRate: '1%', minCalls: 1, timeout: '200ms' };
    const { weir, call } = await start({ maxWait: '2s', bulkhead: { concurrency: 1 }, ...slow });
    expect(await call(ok, { cost: 10 })).toBe('ok');
    expect(await call(ok, { cost: 10, maxWaitMs: 0 })).toBe('over-limit');
    const waiting = call(ok, { cost: 10 });
    await weir.advance(500);
    expect(await call(ok, { limitKey: 'other' })).toBe('ok');
    await weir.advance(1000);
    expect([await waiting, weir.breakerState('dep')]).toEqual(['ok', 'closed']);
  });

  test('costs nothing if it is cancelled', async () => {
    const { weir, call } = await start({});
    await call(ok, { cost: 10 });
    const leaving = new AbortController();
    const waiting = call(ok, { cost: 10, maxWaitMs: 5000, signal: leaving.signal }).catch((reason) => reason);
    await weir.advance(500);
    leaving.abort('gone');
    await weir.advance(600);
    expect([await waiting, await call(ok, { cost: 10 })]).toEqual(['gone', 'ok']);
  });

  test.each([{ cost: -1 }, { maxWaitMs: '1s' }, { tenant: 7 }, { retryAfter: 5 }])(
    '%j is an error',
    async (options) => {
      await expect((await start({})).call(ok, options)).rejects.toMatchObject({ code: 'invalid-argument' });
    },
  );
});

describe('Retry-After', () => {
  test('pauses the key, opens no breaker, and is waited for by the retry', async () => {
    const { weir, call } = await start({ maxPause: '1m', consecutiveFailures: 1, retry: { attempts: 2 } });
    const fn = vi.fn().mockReturnValueOnce(tooMany('5')).mockReturnValue('ok');
    const retried = call(fn);
    await weir.advance(4900);
    expect([fn.mock.calls.length, await call(ok), await call(ok, { limitKey: 'b' })]).toEqual([1, 'paused', 'ok']);
    await weir.advance(1000);
    expect([await retried, weir.breakerState('dep')]).toEqual(['ok', 'closed']);
  });

  test.each([
    [{ maxPause: '10s' }, {}, 10_000],
    [{}, { retryAfter: true }, 60_000],
    [{}, { retryAfter: ({ result }) => result.status }, 429],
    [{}, {}, 0],
    [{ maxPause: '10s' }, { retryAfter: false }, 0],
  ])('of a day, under %j and %j, pauses for %i ms', async (dep, options, ms) => {
    const { weir, call } = await start(dep);
    const response = tooMany('86400');
    expect(await call(() => response, { ...options, fallback: undefined })).toBe(response);
    await weir.advance(1);
    const { retryAfterMs } = await weir.acquire('api');
    expect(retryAfterMs).toBeGreaterThanOrEqual(ms - 1);
    expect(retryAfterMs).toBeLessThanOrEqual(ms + 200);
  });

  test('refuses other calls with an error that says so', async () => {
    const { weir, call } = await start({ maxPause: '1m' });
    await call(() => tooMany('5'));
    await weir.advance(1);
    await expect(weir.protect('dep', ok)).rejects.toMatchObject({
      code: 'paused',
      message: 'the call to "dep" was refused: its limit is paused',
    });
  });

  test('on a 503 still counts against the breaker', async () => {
    const { weir, call } = await start({ maxPause: '1m', consecutiveFailures: 1 });
    expect(await call(() => tooMany('2', 503), { fallback: (why) => why.retryAfterMs })).toBe(2000);
    expect(weir.breakerState('dep')).toBe('open');
  });

  const now = Date.parse('2026-03-01T00:00:00Z');
  const headers = { 'retry-after': '2' };
  const metadata = new Metadata();
  metadata.set('grpc-retry-pushback-ms', '250');

  test.each([
    [{ status: 429, headers: new Headers({ ...headers, 'retry-after-ms': '1500' }) }, 1500],
    [{ response: { status: 429, headers } }, 2000],
    [{ response: { statusCode: 429, headers: { 'Retry-After': ['0.5'] } } }, 500],
    [{ $response: { statusCode: 503, headers } }, 2000],
    [{ code: 8, metadata }, 250],
    [tooMany('Sun, 01 Mar 2026 00:00:07 GMT'), 7000],
    [tooMany('Sun Mar  1 00:00:07 2026'), 7000],
    [tooMany('Sat, 28 Feb 2026 00:00:00 GMT'), 0],
    [
      {
        status: 429,
        headers: { date: 'Sun, 01 Mar 2026 09:00:00 GMT', 'retry-after': 'Sun, 01 Mar 2026 09:00:03 GMT' },
      },
      3000,
    ],
    [tooMany('-5'), undefined],
    [tooMany('soon 2099'), undefined],
    [tooMany('5', 202), undefined],
    ['text', undefined],
    [null, undefined],
  ])('is read from shape %#', (error, ms) => {
    expect(pushbackIn({ error }, true, now)?.ms).toBe(ms);
  });
});
