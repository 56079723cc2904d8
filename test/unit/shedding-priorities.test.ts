import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Limiter } from '../../client/limits/limiter.js';
import { embed } from '../../server/index.js';
import { request } from '../rig/gate.js';

const shares = { paid: '80%', free: '10%', batch: '10%' };
const priorities = Object.keys(shares);

async function start(rules) {
  const weir = await embed(rules, { clock: 'manual' });
  onTestFinished(() => weir.close());
  return weir;
}

describe('system protection', () => {
  const admitted = (weir, calls, priority?) =>
    Array.from({ length: calls }, () => weir.admit({ priority })).filter(({ allowed }) => allowed).length;

  test.each(['inFlight', 'rate'])('keeps part of %s for the higher priorities', async (field) => {
    const weir = await start({ system: { [field]: 100, priorities } });
    expect([undefined, 'batch', 'free', 'paid'].map((name) => admitted(weir, 200, name))).toEqual([90, 0, 5, 5]);
    expect(() => weir.admit({ priority: 'gold' })).toThrow('"gold"; system has the priorities paid, free, batch');
    expect(() => weir.admit({ priorty: 'paid' })).toThrow('is not an option');
  });

  test('with no list, heeds no priority and keeps nothing back', async () => {
    expect(admitted(await start({ system: { inFlight: 100 } }), 200, 'gold')).toBe(100);
  });

  test('under a gauge, sheds no paid call while it admits any batch call', async () => {
    const weir = await start({ system: { responseTime: '10ms', priorities: ['paid', 'batch'] } });
    const rounds = [];
    for (let round = 0; round < 12; round++) {
      const calls = Array.from({ length: 500 }, (_, i) => weir.admit({ priority: i % 5 === 0 ? 'paid' : 'batch' }));
      const paid = calls.filter(({ allowed }, i) => allowed && i % 5 === 0).length;
      rounds.push({ paid, batch: calls.filter(({ allowed }) => allowed).length - paid });
      await weir.advance(40);
      for (const call of calls) call.done?.();
      await weir.advance(210);
    }
    expect(rounds[1]).toEqual({ paid: 100, batch: expect.closeTo(150, -1) });
    for (const { paid, batch } of rounds) expect(paid === 100 || batch === 0).toBe(true);
    expect(rounds.at(-1)).toEqual({ paid: 10, batch: 0 });
  });
});

describe('a bulkhead', () => {
  async function stalled(db) {
    const weir = await start({ limits: { api: { limit: 100, per: '1h', priorities: shares } }, breakers: { db } });
    const started: string[] = [];
    const refused: string[] = [];
    const ends: (() => void)[] = [];
    const call = (name, options = {}) => {
      const stall = () => new Promise<void>((end) => started.push(name) && ends.push(end));
      const priority = name.replace(/\d/g, '');
      weir
        .protect('db', stall, { priority, ...options })
        .catch((error) => refused.push(`${name} ${error.code ?? error}`));
      return weir.advance(1);
    };
    const drain = async () => {
      while (ends.length > 0) {
        ends.shift()!();
        await weir.advance(1);
      }
    };
    return { weir, started, refused, call, drain };
  }

  test.each([
    ['its own list', { bulkhead: { concurrency: 1, queue: 3, priorities } }],
    ["its limit's order", { limit: 'api', bulkhead: { concurrency: 1, queue: 3 } }],
  ])('serves the highest first and drops the lowest, by %s', async (_, db) => {
    const { started, refused, call, drain } = await stalled(db);
    for (const name of ['batch1', 'batch2', 'batch3', 'free1', 'paid1', 'batch4', 'paid2', 'gold1']) await call(name);
    await call('paid3', { signal: AbortSignal.abort('gone') });
    await drain();
    expect(started).toEqual(['batch1', 'paid1', 'paid2', 'free1']);
    const full = ['batch3', 'batch4', 'batch2'].map((name) => `${name} bulkhead-full`);
    expect(refused).toEqual([...full, 'gold1 invalid-argument', 'paid3 gone']);
  });

  test.each([{ bulkhead: { concurrency: 3, priorities } }, { adaptive: { max: 3 }, bulkhead: { priorities } }])(
    'with no queue, keeps slots free for the higher: %j',
    async (db) => {
      const { started, call } = await stalled(db);
      for (const name of ['batch1', 'batch2', 'free1', 'free2', 'paid1', 'paid2']) await call(name);
      expect(started).toEqual(['batch1', 'free1', 'paid1']);
    },
  );
});

describe('a policy', () => {
  const rules = {
    limits: { api: { limit: 100, per: '1h', priorities: shares } },
    system: { inFlight: 3, priorities },
    policies: {
      all: { trustedProxies: 'none', tenant: 'ip', limits: [{ rule: 'api' }] },
      shop: { match: { route: '/shop/*' }, priority: 'paid', limits: [{ rule: 'api' }] },
      exports: { limits: [{ rule: 'api', match: { route: '/:area/export' }, priority: 'free' }] },
    },
  };

  test.each([
    ['/shop/cart', {}, 'paid', 3],
    ['/shop/a//b', {}, 'paid', 3],
    ['/shop/export', {}, 'free', 2],
    ['/shop/../search', {}, undefined, 1],
    ['/search', { headers: { priority: 'paid', 'x-priority': 'paid' } }, undefined, 1],
    ['/search', { priority: 'free', tenant: 'acme' }, 'free', 2],
  ])('gives %s %j the priority %s, for its limits and for shedding', async (path, fields, priority, room) => {
    const weir = await start(rules);
    const decide = vi.spyOn(Limiter.prototype, 'decide');
    onTestFinished(() => decide.mockRestore());
    expect((await weir.gate(request(path, fields))).allowed).toBe(true);
    const checks = decide.mock.calls[0]![0].map((check) => [check.tenant, check.priority || undefined]);
    expect(checks).toEqual([[fields.tenant ?? '192.0.2.1', priority]]);
    const admissions = [1, 2, 3, 4].map(() => weir.admit({ request: request(path, fields) }));
    expect(admissions.filter(({ allowed }) => allowed)).toHaveLength(room);
  });
});
