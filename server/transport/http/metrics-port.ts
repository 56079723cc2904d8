import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import type { Metrics } from '../../stats/metrics.js';
import type { Address } from '../../support/address.js';

/** Serves the metrics and nothing else, with no TLS and no token, as envoyproxy/ratelimit does. */
export class MetricsPort {
  private readonly server: Server;

  constructor(
    { registry }: Metrics,
    private readonly address: Address & { readonly path: string },
  ) {
    const app = new Hono().get('*', async (c) =>
      c.req.path === address.path
        ? c.text(await registry.metrics(), 200, { 'content-type': registry.contentType })
        : c.notFound(),
    );
    this.server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  }

  async listen(): Promise<void> {
    await once(this.server.listen(this.address.port, this.address.host), 'listening');
  }

  close(): void {
    this.server.close();
    this.server.closeAllConnections();
  }
}
