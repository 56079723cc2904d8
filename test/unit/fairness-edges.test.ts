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
