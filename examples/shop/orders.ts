import { Hono } from 'hono';
import type { Weir } from '../../client/index.js';

/** An order service. It takes orders while payments are down, to be paid later. */
export function orders(weir: Weir, paymentsUrl: string): Hono {
  return new Hono().post('/orders', async (c) => {
    const order = await weir.protect(
      'payments',
      async ({ signal }) => {
        const response = await fetch(`${paymentsUrl}/charges`, { method: 'POST', signal });
        if (!response.ok) throw new Error(await response.text());
        return { status: 'paid', payment: await response.json() };
      },
      { fallback: ({ reason }) => ({ status: `pay later (${reason})` }) },
    );
    return c.json(order);
  });
}
