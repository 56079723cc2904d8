import { Redis } from 'ioredis';
import { afterAll, beforeEach, describe, expect, test } from 'vitest';
import { ALGORITHMS, compileLimit } from '../../core/limits/limit.js';
import { CHARGE, DRAW, join, PEEK, SETTLE, step } from '../../core/limits/step.js';
import { SplitStore } from '../../server/store/split.js';
import { startRedis } from '../rig/servers.js';
import { ManualStoreClock, memoryStore, redisStore, START } from '../rig/stores.js';

const server = await startRedis();
const admin = new Redis(server.url);
const clock = new ManualStoreClock();
const stores = { memory: memoryStore(clock), Redis: await redisStore(server.url, clock) };
let tests = 0;

beforeEach(() => {
  tests++;
  clock.elapsed = 0;
});

afterAll(async () => {
  for (const store of Object.values(stores)) store.close();
  admin.disconnect();
  await server.stop();
});

const NEVER = Number.POSITIVE_INFINITY;
const rule = (spec, name = 'r') => compileLimit(`${name}${tests}`, { limit: 10, per: '1s', ...spec });
const charge = (cost, patienceMs) => (limit) => step(limit, 'k', CHARGE, cost, patienceMs);
const peek = (cost) => (limit) => step(limit, 'k', PEEK, cost);
const draw = (most, reserve) => (limit) => step(limit, 'k', DRAW, most, reserve);
const settle = (more, chargedAt) => (limit) => step(limit, 'k', SETTLE, more, START + chargedAt);
const pass = (remaining, more) => ({ fits: true, remaining, ...more });
const refuse = (waitMs, more) => ({ fits: false, ...(waitMs && { waitMs }), ...more });
const bucket = { algorithm: 'token-bucket' };
const fixed = { algorithm: 'fixed-window' };
const log = { algorithm: 'sliding-log' };

// A row is a time, a step and its verdict. A mapping in their place changes the rule.
// biome-ignore format: one row a line
const TIMELINES = {
  'a token bucket gives its burst, then its rate': [
    { ...bucket, burst: 5 },
    [0, charge(5), pass(0, { resetMs: 500 })],
    [99, charge(1), refuse(expect.closeTo(1))],
    [100, charge(1), pass(0)],
    [9000, charge(1), pass(4)],
  ],
  'an emptied bucket of 100 has 70 tokens after 70 s': [
    { limit: 1, burst: 100 },
    [0, charge(100), pass(0)],
    [70_000, peek(0), pass(70, { resetMs: 30_000 })],
  ],
  'a cost above the burst can never pass': [
    { burst: 5 },
    [0, charge(10), refuse(NEVER, { remaining: 5 })],
  ],
  'a leaky bucket spaces calls and bounds its queue': [
    { algorithm: 'leaky-bucket', burst: 4 },
    [0, charge(1), pass(3, { waitMs: 0 })],
    [0, charge(2), pass(1, { waitMs: 100 })],
    [0, charge(1, 250), refuse(50)],
    [0, charge(1), pass(0, { waitMs: 300 })],
    [0, charge(1), refuse(100)],
    [400, charge(1, 0), pass(3, { waitMs: 0 })],
  ],
  'a fixed window is aligned to the epoch': [
    fixed,
    [900, charge(10), pass(0, { resetMs: 100 })],
    [999, charge(1), refuse(1)],
    [1000, charge(10), pass(0, { resetMs: 1000 })],
  ],
  'a sliding window frees a sub-window a period after its last charge': [
    {},
    [0, charge(2), pass(8)],
    [5, charge(2), pass(6)],
    [900, charge(6), pass(0)],
    [1000, charge(1), refuse(5)],
    [1005, charge(5), refuse(895)],
    [1005, charge(4), pass(0)],
  ],
  'a sliding log frees each charge exactly a period later': [
    log,
    [0, charge(2), pass(8)],
    [5, charge(2), pass(6)],
    [900, charge(6), pass(0)],
    [999, charge(3), refuse(6)],
    [1000, charge(2), pass(0, { resetMs: 1000 })],
  ],
  'a draw takes whole tokens and leaves the reserve': [
    bucket,
    [0, draw(4, 0), pass(6, { drawn: 4 })],
    [0, draw(9, 2), pass(2, { drawn: 4 })],
    [150, draw(9, 0), pass(0, { drawn: 3 })],
    [150, draw(9, 5), pass(0, { drawn: 0 })],
  ],
  'a bucket pays off a debt before it admits again': [
    bucket,
    [0, settle(25, 0), pass(0, { resetMs: 2500 })],
    [1000, charge(1), refuse(600)],
    [1600, charge(1), pass(0)],
  ],
  'a refund reaches an older entry, and no more than it holds': [
    log,
    [0, charge(3), pass(7)],
    [100, charge(2), pass(5)],
    [200, charge(1), pass(4)],
    [300, settle(-9, 100), pass(6)],
    [1000, peek(0), pass(9)],
  ],
  'a cold key starts at a third, warms evenly and cools when idle': [
    { ...fixed, limit: 30, warmUp: '2s' },
    [0, charge(10), pass(0)],
    [0, charge(1), refuse(expect.closeTo(100.5, 0))],
    [1000, charge(20), pass(0)],
    [2000, charge(30), pass(0)],
    [5000, peek(0), pass(10)],
  ],
  'a cold bucket refills slowly': [
    { ...bucket, limit: 30, warmUp: '2s' },
    [0, charge(10), pass(0)],
    [0, charge(1), refuse(50)],
    [2000, peek(0), pass(30)],
  ],
  'a cold key takes a cost that only its full limit covers': [
    { limit: 30, warmUp: '2s' },
    [0, charge(25), pass(0)],
    [0, charge(1), refuse(1000)],
  ],
  'a longer period keeps usage': [
    {},
    [0, charge(10), pass(0)],
    { per: '1m' },
    [500, charge(1), refuse(59_500)],
  ],
};

for (const algorithm of ALGORITHMS) {
  // biome-ignore format: one row a line
  const shared = {
    'a refusal costs nothing': [
      [0, charge(8), pass(2)],
      [0, charge(5), refuse(undefined, { remaining: 2 })],
      [0, charge(1), pass(1)],
    ],
    'a peek charges nothing': [
      [0, peek(10), pass(10)],
      [0, charge(10), pass(0)],
      [0, peek(1), refuse()],
    ],
    'a limit cut from 100 to 10 with 2 used leaves 8': [
      { limit: 100 },
      [0, charge(2), pass(98)],
      { limit: 10 },
      [0, peek(0), pass(8)],
    ],
    'limit 0 refuses everything': [
      [0, charge(1), pass(9)],
      { limit: 0 },
      [0, charge(1), refuse(NEVER, { remaining: 0, resetMs: 1000 })],
      [5000, charge(0), refuse(NEVER)],
    ],
    'a cost above the limit can never pass': [[0, charge(11), refuse(NEVER, { remaining: 10 })]],
    'a clock that steps back refills nothing twice': [
      [5000, charge(5), pass(5)],
      [1000, charge(5), pass(0)],
      [3000, charge(1), refuse()],
      [5000, charge(1), refuse()],
      [6000, charge(10), pass(0)],
    ],
    'the true cost is settled down and up': [
      [0, charge(6), pass(4)],
      [0, settle(-4, 0), pass(8)],
      [0, settle(20, 0), pass(0)],
      [0, charge(1), refuse()],
    ],
    'a refund in the next period gains nothing': [
      [0, charge(10), pass(0)],
      [1000, charge(10), pass(0)],
      [1000, settle(-10, 0), pass(0)],
    ],
    'a refund never lifts a key above its limit': [[0, settle(-5, 0), pass(10)], [0, charge(10), pass(0)]],
    '1 per 30 days passes once': [
      { limit: 1, per: '30d' },
      [0, charge(1), pass(0)],
      [60_000, charge(1), refuse()],
      [30 * 86_400_000, charge(1), pass(0)],
    ],
  };
  for (const next of ALGORITHMS.filter((other) => other !== algorithm)) {
    shared[`a change to ${next} keeps usage`] = [
      [0, charge(7), pass(3)],
      { algorithm: next },
      [0, charge(1), pass(2)],
      [0, charge(3), refuse()],
      [1000, peek(0), pass(10)],
    ];
  }
  for (const [name, rows] of Object.entries(shared)) TIMELINES[`${algorithm}: ${name}`] = [{ algorithm }, ...rows];
}

/** Two parts, so that a request of two rules spans them. */
const split = (store) =>
  new SplitStore(
    (s) => s.limit.rule.startsWith('site'),
    (_, steps) => store.apply(steps),
  );

describe.each(Object.entries(stores))('%s', (_, store) => {
  test.each(Object.entries(TIMELINES))('%s', async (_, rows) => {
    let spec = {};
    for (const [i, row] of rows.entries()) {
      if (!Array.isArray(row)) {
        spec = { ...spec, ...row };
        continue;
      }
      const [time, toStep, expected] = row;
      clock.elapsed = time;
      expect(await store.apply([toStep(rule(spec))]), `row ${i}`).toMatchObject([{ ...expected, at: clock.now() }]);
    }
  });

  describe.each([
    ['whole', store],
    ['split', split(store)],
  ])('%s', (_, target) => {
    test.each(ALGORITHMS)('%s: a user over their limit leaves the site limit untouched', async (algorithm) => {
      const site = rule({ algorithm, limit: 100 }, 'site');
      const request = join([charge(1)(site), charge(1)(rule({ algorithm, limit: 2 }))]);
      const verdicts = await target.apply(Array.from({ length: 5 }, () => request).flat());
      expect(verdicts.filter((v) => !v.fits)).toHaveLength(3);
      expect(await target.apply([peek(0)(site)])).toMatchObject([pass(98)]);
    });

    test('a refused request reports what is left without it', async () => {
      const site = rule({}, 'site');
      const request = join([charge(2)(site), charge(3)(site), charge(11)(rule({}))]);
      expect(await target.apply(request)).toMatchObject([pass(10), pass(10), refuse(NEVER)]);
    });

    test('a shadow rule counts and reports, but refuses nothing', async () => {
      const request = join([charge(1)(rule({}, 'site')), charge(1)(rule({ limit: 1, shadow: true }))]);
      expect(await target.apply([...request, ...request])).toMatchObject([pass(9), pass(0), pass(8), refuse(1000)]);
    });
  });

  test.each(ALGORITHMS)('%s: one key twice in a request is judged on the sum', async (algorithm) => {
    const twice = (a, b) => store.apply(join([charge(a), charge(b)].map((make) => make(rule({ algorithm })))));
    expect(await twice(6, 6)).toMatchObject([pass(10), refuse(NEVER)]);
    expect(await twice(3, 3)).toMatchObject([pass(7), pass(4)]);
    expect(await twice(3, 3)).toMatchObject([pass(4), refuse()]);
  });

  test('any text is a key of its own', async () => {
    const keys = ['', ' ', 'a', 'A', 'a:', ':a', '{a}', '*', 'a\0', 'a\r\nPING\r\n', '"]]--', '%s', '__proto__', '🙂'];
    const steps = [...keys, 'é'.repeat(1024)].map((key) => step(rule({ limit: 1 }), key, CHARGE, 1));
    expect(await store.apply(steps)).toMatchObject(steps.map(() => pass(0)));
    expect(await store.apply(steps)).toMatchObject(steps.map(() => refuse(1000)));
  });

  test('a sliding log of many pages stays exact', async () => {
    const limit = rule({ ...log, limit: 1000, per: '2s' });
    const at = (time, toStep) => {
      clock.elapsed = time;
      return store.apply([toStep(limit)]);
    };
    await Promise.all(Array.from({ length: 1000 }, (_, time) => at(time, charge(1))));
    expect(await at(1000, charge(700))).toMatchObject([refuse(1699)]);
    expect(await at(1000, settle(-1, 600))).toMatchObject([pass(1)]);
    expect(await at(2299, charge(1))).toMatchObject([pass(300)]);
    expect(await at(2799, charge(1))).toMatchObject([pass(798)]);
    expect(await at(2999, peek(0))).toMatchObject([pass(998)]);
  });
});

describe('what Redis holds', () => {
  const exact = new ManualStoreClock(0);

  test.each([
    [{ limit: 1, burst: 100 }, charge(100), 100_000],
    [{ algorithm: 'leaky-bucket', per: '10m' }, charge(5), 300_000],
    [{ ...fixed, per: '1h' }, charge(1), 3_600_000],
    [{ per: '30d' }, charge(1), 30 * 86_400_000],
    [{ ...log, per: '5m' }, charge(1), 300_000],
    [{ ...bucket, per: '1m' }, settle(100, 0), 600_000],
    [{ ...bucket, warmUp: '5m' }, charge(1), 301_000],
    [{ limit: 1, per: '10y', burst: 1 }, settle(1e12, 0), 3e12],
  ])('%j is kept until it is as good as new', async (spec, toStep, keepMs) => {
    const store = await redisStore(server.url, exact, 'expiry');
    const began = Date.now();
    await store.apply([toStep(rule(spec))]);
    store.close();
    const left = await admin.pttl(`expiry:r${tests}:k`);
    expect(left + Date.now() - began).toBeGreaterThanOrEqual(keepMs);
    expect(left).toBeLessThanOrEqual(keepMs + 2000);
  });

  test('a key that is only refused after its period grew is kept for the new period', async () => {
    const store = await redisStore(server.url, exact, 'grown');
    await store.apply([charge(10)(rule({ per: '1m' }))]);
    await store.apply([charge(1)(rule({ per: '1h' }))]);
    store.close();
    expect(await admin.ttl(`grown:r${tests}:k`)).toBeGreaterThan(3000);
  });

  test.each([
    ['a long window', { per: '1h' }, { ...log, per: '1h' }],
    ['a bucket', { ...bucket, per: '1h', warmUp: '1h' }, { ...bucket, algorithm: 'leaky-bucket', per: '1s' }],
  ])('a refusal under another algorithm does not bring forward the expiry of %s', async (_, spec, other) => {
    const moving = new ManualStoreClock(0);
    const store = await redisStore(server.url, moving, 'back');
    for (let call = 0; call < 40; call++) {
      moving.elapsed += 30_000;
      await store.apply([charge(1)(rule({ ...spec, limit: 1000 }))]);
    }
    await store.apply([charge(20)(rule({ ...spec, limit: 1000 }))]);
    const expiry = () => admin.pexpiretime(`back:r${tests}:k`);
    const before = await expiry();
    expect(await store.apply([charge(1)(rule({ ...other, limit: 10 }))])).toMatchObject([{ fits: false }]);
    store.close();
    // Later charges under the first rule count on it.
    expect(await expiry()).toBeGreaterThanOrEqual(before);
  });

  test('a window in long use stays bounded, and is kept for a period that has grown', async () => {
    const moving = new ManualStoreClock(0);
    const store = await redisStore(server.url, moving, 'long');
    const name = `long:r${tests}:k`;
    let longest = 0;
    for (; moving.elapsed < 200_000; moving.elapsed += 500) {
      await store.apply([charge(1)(rule({ limit: 1000, per: '1m' }))]);
      longest = Math.max(longest, await admin.strlen(name));
    }
    expect(longest).toBeLessThanOrEqual(4096);
    expect(await store.apply([charge(1)(rule({ limit: 1000, per: '1h' }))])).toMatchObject([pass(879)]);
    store.close();
    const left = await admin.ttl(name);
    expect(left).toBeGreaterThan(3600);
    expect(left).toBeLessThanOrEqual(1.25 * 3600 + 2);
  });

  test('keys outside ASCII are counted apart', async () => {
    const steps = ['é', 'e', '🙂', 'é'].map((key) => step(rule({}), key, CHARGE, 1));
    expect(await stores.Redis.apply(steps)).toMatchObject([pass(9), pass(9), pass(9), pass(8)]);
  });

  test('a flushed script is sent again, and the batch runs once', async () => {
    await admin.script('FLUSH');
    expect(await stores.Redis.apply([charge(1)(rule({}))])).toMatchObject([pass(9)]);
  });

  test('20 callers that create one key on the clock of Redis share 1 per hour', async () => {
    const callers = await Promise.all(Array.from({ length: 20 }, () => redisStore(server.url, undefined, 'race')));
    const verdicts = await Promise.all(callers.map((store) => store.apply([charge(1)(rule({ limit: 1, per: '1h' }))])));
    for (const store of callers) store.close();
    expect(verdicts.flat().filter((v) => v.fits)).toHaveLength(1);
    expect(await admin.ttl(`race:r${tests}:k`)).toBeGreaterThan(3000);
  });

  test('a batch is one Lua call', async () => {
    const steps = Array.from({ length: 1024 }, (_, i) =>
      step(rule({ algorithm: ALGORITHMS[i % 5] }), `${i}`, CHARGE, 1),
    );
    await admin.config('RESETSTAT');
    expect(await stores.Redis.apply(steps)).toMatchObject(steps.map(() => pass(9)));
    const calls = [...(await admin.info('commandstats')).matchAll(/cmdstat_eval\w*:calls=(\d+)/g)];
    expect(calls.map((match) => match[1])).toEqual(['1']);
  });

  test('peeks and refusals write nothing', async () => {
    await stores.Redis.apply([peek(1)(rule({})), charge(11)(rule({}))]);
    expect(await admin.keys(`*:r${tests}:*`)).toEqual([]);
  });

  test.each([
    ['longer', 64],
    ['shorter', 4],
  ])('a counter in a newer, %s format stops the batch and is left alone', async (_, size) => {
    const store = await redisStore(server.url, clock, 'format');
    const newer = Buffer.alloc(size, 200);
    await admin.set(`format:newer${tests}:k`, newer, 'EX', 600);
    const outcome = store.apply([charge(1)(rule({})), charge(1)(rule({}, 'newer'))]);
    await expect(outcome.finally(() => store.close())).rejects.toThrow(/format 200/);
    expect(await admin.getBuffer(`format:newer${tests}:k`)).toEqual(newer);
    expect(await admin.exists(`format:r${tests}:k`)).toBe(0);
  });

  test('every key has an expiry', async () => {
    await stores.Redis.apply(ALGORITHMS.map((algorithm) => step(rule({ algorithm }), algorithm, CHARGE, 1)));
    const [, keys, expires] = /keys=(\d+),expires=(\d+)/.exec(await admin.info('keyspace'));
    expect(expires).toBe(keys);
  });
});
