import { writeFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { checkRules } from '../../core/rules/schema/document.js';
import { rulesFile, until } from '../rig/servers.js';
import { Stage } from '../rig/stage.js';
import { elapse } from '../rig/time.js';

vi.mock('node:os', { spy: true });

const stage = new Stage();
afterEach(async () => {
  vi.restoreAllMocks();
  await stage.close();
});

async function start(rules) {
  const file = rulesFile(rules);
  const weir = await stage.client((await stage.node({ rules: file })).address);
  const change = async (next) => {
    writeFileSync(file, JSON.stringify({ ...next, limits: { added: { limit: 1, per: '1s' } } }));
    await until('the client has the rules', () => weir.peek('added').then(Boolean, () => false));
  };
  return { weir, change };
}

/** Calls that end when told to. `started` holds the numbers of those that reached the dependency. */
function stalled(weir) {
  const started: number[] = [];
  const ends: (() => void)[] = [];
  const call = (n, options = {}) => {
    const stall = () => new Promise((resolve) => started.push(n) && ends.push(() => resolve('ok')));
    return weir.protect('db', stall, options).catch((error) => error.code ?? error);
  };
  return { started, call, endOne: () => ends.shift()!() };
}

describe('a bulkhead', () => {
  const db = (concurrency, queue, maxWait = '1h') => ({
    breakers: { db: { bulkhead: { concurrency, queue, maxWait } } },
  });

  test('queues in order, refuses when full, and drops a caller that aborts', async () => {
    const { started, call, endOne } = stalled((await start(db(1, 3))).weir);
    const leaving = new AbortController();
    const calls = [call(0), call(1), call(2, { signal: leaving.signal }), call(3)];
    expect(await call(4)).toBe('bulkhead-full');
    leaving.abort('gone');
    expect(await calls[2]).toBe('gone');
    call(5);
    for (const count of [2, 3, 4]) {
      endOne();
      await until('the next call starts', () => started.length === count);
    }
    expect(started).toEqual([0, 1, 3, 5]);
    endOne();
  });

  test('refuses a call that has waited too long', async () => {
    const { started, call, endOne } = stalled((await start(db(1, 1, '20ms'))).weir);
    call(0);
    expect(await call(1)).toBe('bulkhead-full');
    expect(started).toEqual([0]);
    endOne();
  });

  test('takes new rules with calls in flight', async () => {
    const { weir, change } = await start(db(1, 3));
    const { started, call } = stalled(weir);
    const calls = [0, 1, 2, 3].map((n) => call(n));
    await change(db(2, 1));
    expect(await calls[3]).toBe('bulkhead-full');
    expect(started).toEqual([0, 1]);
  });

  test('that is adaptive starts to refuse when a queue builds at the dependency', async () => {
    const { weir } = await start({ breakers: { db: { adaptive: true } } });
    let line: Promise<unknown> = Promise.resolve();
    const refusals: string[] = [];
    await until('a call is refused', () => {
      for (let i = 0; i < 30; i++) {
        // Stands for a dependency that takes 2 ms a call.
        const oneAtATime = () => {
          line = line.then(() => (refusals.length > 0 ? undefined : elapse(2)));
          return line;
        };
        weir.protect('db', oneAtATime).catch((error) => refusals.push(error.code));
      }
      return refusals.length > 0;
    });
    expect(refusals[0]).toBe('bulkhead-full');
  });
});

describe('admit', () => {
  /** The refusals among 100 calls that end at once. */
  const shed = (weir) =>
    Array.from({ length: 100 }, () => weir.admit()).filter((admission) => admission.done?.() ?? !admission.allowed);

  test('caps calls in flight, counts a repeated done once, and follows the rules', async () => {
    const { weir, change } = await start({ system: { inFlight: 2 } });
    const [first, , third] = [weir.admit(), weir.admit(), weir.admit()];
    expect(third).toEqual({ allowed: false, reason: 'in-flight', retryAfterMs: 1000 });
    for (let i = 0; i < 2; i++) if (first.allowed) first.done();
    expect([weir.admit().allowed, weir.admit().allowed]).toEqual([true, false]);
    await change({});
    expect(shed(weir)).toEqual([]);
  });

  test('caps the rate', async () => {
    const { weir } = await start('system: { rate: 10/s }');
    const now = vi.spyOn(performance, 'now').mockReturnValue(1e6);
    expect(shed(weir)).toEqual(Array(90).fill({ allowed: false, reason: 'rate', retryAfterMs: 100 }));
    now.mockReturnValue(1e6 + 500);
    expect(shed(weir)).toHaveLength(95);
  });

  test('sheds in proportion to the load average', async () => {
    vi.mocked(loadavg).mockReturnValue([8, 0, 0]);
    const { weir } = await start({ system: { loadAverage: 6 } });
    await until('it sheds', () => shed(weir).length > 0);
    expect(shed(weir).map(({ reason }) => reason)).toEqual(Array(25).fill('load-average'));
  });

  const spin = () => {
    for (const end = performance.now() + 200; performance.now() < end; );
  };
  const respondSlowly = async (weir) => {
    const admissions = Array.from({ length: 10 }, () => weir.admit());
    await elapse(300); // The slow response that the rule is about.
    for (const admission of admissions) admission.done?.();
  };

  test.each([
    ['cpu', { cpu: '15%' }, spin],
    ['event-loop-delay', { eventLoopDelay: '40ms' }, spin],
    ['response-time', { responseTime: '5ms' }, respondSlowly],
  ])('sheds a part on %s, and recovers', async (reason, system, strain) => {
    const { weir } = await start({ system });
    await until('it sheds', async () => {
      await strain(weir);
      return shed(weir).length > 10;
    });
    const refusals = shed(weir);
    expect(refusals[0].reason).toBe(reason);
    expect(refusals.length).toBeLessThan(100);
    await until('it recovers', () => shed(weir).length === 0);
  });
});

test.each([
  [{ system: { cpu: '180%' } }, 'system.cpu must be a percentage'],
  [{ system: { loadAverage: 'high' } }, 'system.loadAverage must be a number above 0'],
  [{ system: { rate: '5/m' } }, 'system.rate must be a whole number'],
  [{ breakers: { db: { bulkhead: { queue: 5 } } } }, 'bulkhead.concurrency is missing'],
  [{ breakers: { db: { adaptive: { min: 5, max: 2 } } } }, 'adaptive.min is above max'],
])('%j is refused', (rules, message) => {
  expect(() => checkRules(rules)).toThrow(message);
});
