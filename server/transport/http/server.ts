import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { getRequestListener } from '@hono/node-server';
import { Hono, type MiddlewareHandler } from 'hono';
import { within } from '../../../runtime/deadline.js';
import type { Access } from '../../access/access.js';
import type { Certificates } from '../../access/certificates.js';
import type { Metrics } from '../../stats/metrics.js';
import { type Address, isLoopback } from '../../support/address.js';
import { answerClientError } from './client-error.js';
import { detachEnvoyTarget } from './forward-auth-options.js';
import { only, orLimited, ownNameOnly, readsAll } from './guards.js';

/** Holds all that a proxy passes on with its default limits. */
const MAX_HEADER_BYTES = 64 * 1024;
/** Callers that wait are refused as the node stops, and those answers need a moment to leave. */
const LAST_ANSWERS_MS = 100;

function secureServer(certificates: Certificates, listener: RequestListener): Server {
  // Probes have no certificate, so each route that needs one asks for itself.
  const mutual = { requestCert: certificates.pems.clientCa !== undefined, rejectUnauthorized: false };
  const server = createSecureServer(
    { ...certificates.serverOptions, ...mutual, maxHeaderSize: MAX_HEADER_BYTES },
    listener,
  );
  certificates.on('change', () => server.setSecureContext(certificates.serverOptions));
  return server;
}

/**
 * Adds routes to a node's HTTP port. `clients` admits the client role. `limited` admits limited tokens too, and is for
 * a route that checks their grant, as those of `jsonService` do.
 */
export type Routes = (app: Hono, clients: MiddlewareHandler, ready: () => boolean, limited: MiddlewareHandler) => void;

/** A node's HTTP port: probes, metrics, and the routes that it is given. */
export class HttpApi {
  ready = false;
  private readonly server: Server;
  private loopback = false;

  constructor({ registry }: Metrics, certificates: Certificates, access: Access, routes: readonly Routes[]) {
    const app = new Hono();
    app.get('/healthz', (c) => c.text('ok\n'));
    // Readiness ignores Redis and etcd: a node without them still decides, and all would fail at once.
    app.get('/readyz', (c) => (this.ready ? c.text('ok\n') : c.text('not ready\n', 503)));
    app.use('/metrics', readsAll(access));
    app.get('/metrics', async (c) => c.text(await registry.metrics(), 200, { 'content-type': registry.contentType }));
    app.use(
      '/v1/*',
      ownNameOnly(() => this.loopback && access.isOpen('client')),
    );
    for (const add of routes) add(app, only('client', access), () => this.ready, orLimited('client', access));
    // A node may share its process with an application, whose Request and Response must stay as they are.
    const route = getRequestListener(app.fetch, { overrideGlobalObjects: false });
    const listener: RequestListener = (incoming, outgoing) => {
      detachEnvoyTarget(incoming);
      route(incoming, outgoing);
    };
    this.server = certificates.pems.cert
      ? secureServer(certificates, listener)
      : createServer({ maxHeaderSize: MAX_HEADER_BYTES }, listener);
    // Node would drop those past a count, so a visitor could crowd out a header that a policy reads.
    this.server.maxHeadersCount = 0;
    this.server.on('clientError', answerClientError);
  }

  /** Resolves to the port. */
  async listen({ host, port }: Address): Promise<number> {
    this.loopback = isLoopback({ host });
    await once(this.server.listen(port, host), 'listening');
    return (this.server.address() as AddressInfo).port;
  }

  async close(): Promise<void> {
    const finished = new Promise((resolve) => this.server.close(resolve));
    await within(LAST_ANSWERS_MS, 'a client', finished).catch(() => {});
    this.server.closeAllConnections();
  }
}
