import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import {
  constants,
  createSecureServer,
  createServer,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
  type ServerOptions,
} from 'node:http2';
import type { AddressInfo, Server } from 'node:net';
import type { Certificates } from '../../access/certificates.js';
import type { AdmissionController } from '../../overload/admission-controller.js';
import { filterConnections } from '../../overload/filtered-socket.js';
import { RESET_ALLOWANCE } from '../../overload/resets.js';
import { MOST_STREAMS } from '../../overload/stream-limit.js';
import { type Address, formatAddress } from '../../support/address.js';
import { limitGarbage } from './garbage.js';

export type StreamHandler = (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => void;

const KEEP_ALIVE_MS = 10_000;
const OPTIONS: ServerOptions = {
  settings: { maxConcurrentStreams: MOST_STREAMS },
  // Node's own bounds would fail calls that are within the limits on streams and messages.
  maxSendHeaderBlockLength: Number.MAX_SAFE_INTEGER,
  maxSessionMemory: Number.MAX_SAFE_INTEGER,
  ...RESET_ALLOWANCE,
};

function ignore(): void {}

/** Ends the connection of a client that died without closing it. */
function keepAlive(session: ServerHttp2Session): void {
  let answered = true;
  const timer = setInterval(() => {
    if (!answered || session.destroyed) return session.destroy();
    answered = false;
    session.ping((error) => (answered = error === null));
  }, KEEP_ALIVE_MS).unref();
  session.on('close', () => clearInterval(timer));
}

function http2Server(certificates: Certificates): Server {
  if (certificates.pems.cert === undefined) return createServer(OPTIONS);
  const mutual = certificates.pems.clientCa !== undefined;
  const server = createSecureServer({
    ...OPTIONS,
    ...certificates.serverOptions,
    requestCert: mutual,
    rejectUnauthorized: mutual,
  });
  certificates.on('change', () => server.setSecureContext(certificates.serverOptions));
  return server.on('secureConnection', (socket) => socket.on('error', ignore));
}

/** The HTTP/2 side of the gRPC port: its listeners, TLS and connections. */
export class Http2Port {
  private readonly servers: Server[] = [];
  private readonly sessions = new Set<ServerHttp2Session>();
  private closing = false;

  constructor(
    private readonly serve: StreamHandler,
    private readonly admission: AdmissionController,
  ) {}

  /** Listens on each address of the host that it can. Resolves to the port. */
  async listen({ host, port }: Address, certificates: Certificates): Promise<number> {
    const failures: string[] = [];
    const found = await lookup(host, { all: true }).catch((error: Error) => void failures.push(error.message));
    for (const { address } of found ?? []) {
      const server = http2Server(certificates).on('session', this.accept);
      filterConnections(server, (socket) => this.admission.filters(socket));
      try {
        await once(server.listen(port, address), 'listening');
        port = (server.address() as AddressInfo).port;
        this.servers.push(server);
      } catch (error) {
        failures.push((error as Error).message);
      }
    }
    if (this.servers.length > 0) return port;
    throw new Error(`cannot listen on ${formatAddress({ host, port })}: ${failures.join('; ')}`);
  }

  /** Takes no more calls. Resolves once those under way have ended. */
  async close(): Promise<void> {
    this.closing = true;
    const closed = this.servers.map((server) => new Promise((resolve) => server.close(resolve)));
    for (const session of this.sessions) session.close();
    await Promise.all(closed);
  }

  destroy(): void {
    for (const session of this.sessions) session.destroy(undefined, constants.NGHTTP2_CANCEL);
  }

  private readonly accept = (session: ServerHttp2Session): void => {
    this.sessions.add(session);
    limitGarbage(session);
    session.on('stream', this.serve).on('close', () => this.sessions.delete(session));
    this.admission.accept(session);
    keepAlive(session);
    // Its TLS handshake ended after the listener had closed.
    if (this.closing) session.close();
  };
}
