import { setTimeout as sleep } from 'node:timers/promises';
import { Hono } from 'hono';

/** A payment service that can be told to fail or to stall. */
export function payments(): Hono {
  let mode = 'healthy';
  let calls = 0;
  return new Hono()
    .post('/charges', async (c) => {
      calls++;
      if (mode === 'healthy') return c.json({ receipt: calls });
      if (mode === 'stalled') await sleep(5000);
      return c.text('payments are down', 503);
    })
    .get('/calls', (c) => c.json(calls))
    .put('/mode/:mode{(?:healthy|failing|stalled)}', (c) => {
      mode = c.req.param('mode');
      return c.text(`payments are ${mode}\n`);
    });
}
