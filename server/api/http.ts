import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { Hono, type MiddlewareHandler } from 'hono';
import type { WeirError } from '../../core/error.js';
import type { Access, Role } from '../access/access.js';
import type { Certificates } from '../access/certificates.js';
import type { Address } from '../address.js';
import type { Metrics } from '../metrics.js';

function secureServer(certificates: Certificates, listener: RequestListener): Server {
  // Probes have no certificate, so each route that needs one asks for itself.
  const mutual = { requestCert: certificates.pems.clientCa !== undefined, rejectUnauthorized: false };
  const server = createSecureServer({ ...certificates.serverOptions, ...mutual }, listener);
  certificates.on('change', () => server.setSecureContext(certificates.serverOptions));
  return server;
}

/** Lets a request through only if its caller has the role. */
function only(role: Role, access: Access): MiddlewareHandler<{ Bindings: HttpBindings }> {
  return async (c, next) => {
    try {
      const certified = (c.env.incoming.socket as TLSSocket).authorized === true;
      access.check(role, { authorization: c.req.header('authorization'), certified });
    } catch (error) {
      const { code, message } = error as WeirError;
      return c.text(`${message}\n`, code === 'unauthenticated' ? 401 : 403, { 'www-authenticate': 'Bearer' });
    }
    return next();
  };
}

/** Adds routes to a node's HTTP port. `clients` admits the client role. */
export type Routes = (app: Hono, clients: MiddlewareHandler, ready: () => boolean) => void;

/** A node's HTTP port: probes and metrics. */
export class HttpApi {
  ready = false;
  private readonly server: Server;

  constructor({ registry }: Metrics, certificates: Certificates, access: Access, routes: readonly Routes[]) {
    const app = new Hono();
    app.get('/healthz', (c) => c.text('ok\n'));
    // Readiness ignores Redis and etcd: a node without them still decides, and all would fail at once.
    app.get('/readyz', (c) => (this.ready ? c.text('ok\n') : c.text('not ready\n', 503)));
    app.use('/metrics', only('client', access));
    app.get('/metrics', async (c) => c.text(await registry.metrics(), 200, { 'content-type': registry.contentType }));
    for (const add of routes) add(app, only('client', access), () => this.ready);
    // A node may share its process with an application, whose Request and Response must stay as they are.
    const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
    this.server = certificates.pems.cert ? secureServer(certificates, listener) : createServer(listener);
  }

  /** Resolves to the port. */
  async listen({ host, port }: Address): Promise<number> {
    await once(this.server.listen(port, host), 'listening');
    return (this.server.address() as AddressInfo).port;
  }

  close(): void {
    this.server.close();
    this.server.closeAllConnections();
  }
}
