import { expect, onTestFinished, test } from 'vitest';
import { MAX_TENANTS } from '../../core/fairness/line.js';
import { embed } from '../../server/index.js';
import { admitted } from '../rig/stage.js';

const priorities = { paid: '90%', batch: '10%' };

async function setUp(api) {
  const weir = await embed({ limits: { api } }, { clock: 'manual' });
  onTestFinished(() => weir.close());
  return weir;
}

/** Thirty batch workers wait for one call after another. Gives a function that makes 40 paid calls, and counts those allowed. */
function paidAmongWorkers(weir) {
  const work = () => weir.acquire('api', 'k', { maxWaitMs: 600_000 }).then(({ allowed }) => allowed && work());
  for (let i = 0; i < 30; i++) work().catch(() => {});
  const far = weir.connect();
  return async () => {
    let allowed = 0;
    for (let i = 0; i < 40; i++) {
      allowed += await admitted(1, () => far.acquire('api', 'k', { priority: 'paid' }));
      await weir.advance(53);
    }
    return allowed;
  };
}

test.each(['token-bucket', 'sliding-window', 'fixed-window'])(
  'paid calls that do not wait pass beside workers that ask only as fast as they are served: %s',
  async (algorithm) => {
    const pay = paidAmongWorkers(await setUp({ limit: 100, per: '1s', algorithm, priorities }));
    for (let i = 0; i < 3; i++) await pay();
    expect([await pay(), await pay()]).toEqual([40, 40]);
  },
);

test('they pass again after a pause, while the workers still go at its pace', async () => {
  const weir = await setUp({ limit: 100, per: '1s', burst: 100, priorities });
  const pay = paidAmongWorkers(weir);
  await pay();
  await weir.pause('api', 'k', 3000);
  expect(await pay()).toBe(0);
  await weir.advance(1000);
  expect(await pay()).toBe(40);
});

test('a user behind a load balancer is admitted at the retry time, whichever client takes the call', async () => {
  const weir = await setUp({ limit: 5, per: '1s', burst: 5 });
  const clients = [weir.connect(), weir.connect(), weir.connect()];
  let calls = 0;
  const call = () => clients[calls++ % clients.length].acquire('api', 'user');
  for (let i = 0; i < 20; i++) {
    let decision = await call();
    expect(decision.allowed, `retry ${i}`).toBe(true);
    while (decision.allowed) decision = await call();
    await weir.advance(decision.retryAfterMs);
  }
});

test('a tenant of any name can wait', async () => {
  const weir = await setUp({ limit: 1, per: '1s', burst: 1 });
  await weir.acquire('api', 'k');
  const waiting = weir.acquire('api', 'k', { tenant: '(others)', maxWaitMs: 5000 });
  await weir.advance(1000);
  expect((await waiting).allowed).toBe(true);
});

test('tenants that have gone quiet make room for new ones', async () => {
  const weir = await setUp({ limit: MAX_TENANTS, per: '1h', burst: MAX_TENANTS, mode: 'exact', priorities });
  await admitted(MAX_TENANTS, (i) => weir.acquire('api', 'k', { tenant: `t${i}` }));
  await weir.advance(3000);
  const waiting = weir.acquire('api', 'k', { tenant: 'new', cost: 20, maxWaitMs: 60_000 });
  await weir.advance(5000);
  expect((await waiting).allowed).toBe(true);
});

test('refusals by a line do not each tell of a mark that a settlement has passed', async () => {
  const priorities = { paid: '90%', batch: '10%' };
  const weir = await setUp({ limit: 100, resets: 'monthly', notifyAt: ['90%'], priorities });
  await weir.settle(await weir.acquire('api', 'k', { cost: 85, priority: 'paid' }), 95);
  const told = [];
  for (const cost of [20, 30, 40, 1, 1])
    told.push(...((await weir.acquire('api', 'k', { cost, priority: 'paid' })).crossed ?? []));
  expect(told).toEqual(['90%']);
});
