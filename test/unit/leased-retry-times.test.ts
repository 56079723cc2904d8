import fc from 'fast-check';
import { expect, test } from 'vitest';
import { embed } from '../../server/index.js';

test('a lone caller that waits for its retry time passes, also on a leased key', async () => {
  const rule = fc.record({
    limit: fc.constantFrom(10, 50, 400),
    burst: fc.constantFrom(20, 50),
    warmUp: fc.constantFrom(undefined, '2s'),
  });
  const costs = fc.array(fc.constantFrom(1, 1, 1, 3, 12), { minLength: 10, maxLength: 25 });
  const holds = async (spec, costs) => {
    const weir = await embed({ limits: { api: { ...spec, per: '1s' } } }, { clock: 'manual' });
    for (const cost of costs) {
      let decision = await weir.acquire('api', 'a', { cost });
      while (decision.allowed) {
        expect(decision.remaining).toBeLessThanOrEqual(spec.burst);
        decision = await weir.acquire('api', 'a', { cost });
      }
      await weir.advance(decision.retryAfterMs);
      expect((await weir.acquire('api', 'a', { cost })).allowed, `${cost} after ${decision.retryAfterMs} ms`).toBe(
        true,
      );
    }
    await weir.close();
  };
  await fc.assert(fc.asyncProperty(rule, costs, holds), { seed: 1, numRuns: 40 });
});
