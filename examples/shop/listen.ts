import { serve } from '@hono/node-server';
import type { Hono } from 'hono';

/** Serves the app on a free port of loopback, and resolves to its URL. */
export function listen(app: Hono): Promise<string> {
  return new Promise((resolve) => {
    serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0 }, ({ port }) => resolve(`http://127.0.0.1:${port}`));
  });
}
