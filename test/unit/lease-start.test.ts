import { expect, onTestFinished, test } from 'vitest';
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
