import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { Server, type UntypedHandleCall, type UntypedServiceImplementation } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { Logger } from 'pino';
import { AdminServiceService } from '../../../proto/gen/weir/v1/admin.js';
import type { AcquireRequest, AcquireResponse, LimiterServiceServer } from '../../../proto/gen/weir/v1/limiter.js';
import { type PeerServiceServer, PeerServiceService } from '../../../proto/gen/weir/v1/peer.js';
import { within } from '../../../runtime/deadline.js';
import { LIMITER_SERVICE } from '../../../wire/serializers.js';
import type { Access } from '../../access/access.js';
import type { Certificates } from '../../access/certificates.js';
import type { LocalAdmin } from '../../admin/local.js';
import type { AdminMethod, AdminMethods } from '../../admin/service.js';
import { acquire } from '../../engine/acquire.js';
import type { Engine } from '../../engine/engine.js';
import { answerForward } from '../../engine/forward.js';
import { checkBreakerNames } from '../../engine/report-input.js';
import type { EnvoyService } from '../../envoy/service.js';
import { AdmissionController } from '../../overload/admission-controller.js';
import type { MaxConnectionAge } from '../../overload/max-connection-age.js';
import type { Shedder } from '../../overload/shedder.js';
import { parseAddress } from '../../support/address.js';
import { USER_HEADER } from '../../support/audit.js';
import type { Streams } from '../../sync/streams.js';
import { AuthInterceptor, statusOf } from '../auth-interceptor.js';
import { type DirectMethod, MAX_MESSAGE_BYTES, serveDirectly } from './direct.js';
import { ENVOY_HEALTH_NAMES, SHOULD_RATE_LIMIT_PATH, shouldRateLimit } from './envoy.js';
import { Http2Port } from './port.js';
import { reflection } from './reflection.js';
import { acceptSync } from './sync.js';

const HEALTH_NAMES: string[] = ['', 'weir.v1.LimiterService', ...ENVOY_HEALTH_NAMES];
const LAST_ANSWERS_MS = 500;

/** What keeps a node's load in bounds. */
export interface Flow {
  readonly shedder: Shedder;
  readonly maxAge: MaxConnectionAge;
}

/** grpc-js has no public way to take a stream from another server. Its channelz must be off. */
interface Internals {
  _streamHandler(interceptors: [], stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void;
}

function acquireMethod(
  engine: Engine,
  shedder: Shedder,
  auth: AuthInterceptor,
): DirectMethod<AcquireRequest, AcquireResponse> {
  return {
    definition: LIMITER_SERVICE.acquire,
    auth,
    handle: (_, call, caller) => {
      shedder.admit();
      return acquire(engine, call, caller);
    },
  };
}

function limiterService(
  engine: Engine,
  streams: Streams,
  auth: AuthInterceptor,
): Pick<LimiterServiceServer, 'report' | 'sync'> {
  return {
    report: auth.unary(async (request, _, caller) => {
      checkBreakerNames(request, engine.view.rules);
      return engine.report(request, caller);
    }),
    sync: (call) => {
      try {
        acceptSync(streams, call, auth.admit(call));
      } catch (error) {
        call.emit('error', statusOf(error, auth.log));
      }
    },
  };
}

function peerService(engine: Engine, local: LocalAdmin, auth: AuthInterceptor): PeerServiceServer {
  return {
    describe: auth.unary(() => ({ node: local.describe() })),
    listLeases: auth.unary((request) => local.listLeases(request)),
    forget: auth.unary((request) => local.forget(request)),
    flushHistory: auth.unary(() => local.flushHistory()),
    forward: auth.unary((request, _, caller) => answerForward(engine, request, caller)),
  };
}

function adminService(methods: AdminMethods, auth: AuthInterceptor): UntypedServiceImplementation {
  const serve = ({ handle }: AdminMethod<never, unknown>): UntypedHandleCall =>
    auth.unary<unknown, unknown>((request, call, caller) =>
      handle(request as never, { ...caller, user: call.metadata.get(USER_HEADER)[0]?.toString() }),
    );
  return Object.fromEntries(Object.entries(methods).map(([name, method]) => [name, serve(method)]));
}

/** A node's gRPC port: its services, health and reflection. */
export class GrpcApi {
  private readonly server = new Server({
    'grpc.enable_channelz': 0,
    'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  });
  private readonly health = new HealthImplementation();
  /** The methods that decide, by path. */
  private readonly direct = new Map<string | undefined, DirectMethod<unknown, unknown>>();
  private readonly admission: AdmissionController;
  private readonly maxAge: MaxConnectionAge;
  private readonly port: Http2Port;

  constructor(
    engine: Engine,
    streams: Streams,
    envoy: EnvoyService,
    flow: Flow,
    access: Access,
    admin: AdminMethods,
    local: LocalAdmin,
    log: Logger,
  ) {
    const admins = new AuthInterceptor(access, 'admin', log);
    const clients = new AuthInterceptor(access, 'client', log);
    const { report, sync } = LIMITER_SERVICE;
    this.server.addService({ report, sync }, limiterService(engine, streams, clients));
    this.server.addService(PeerServiceService, peerService(engine, local, admins));
    this.server.addService(AdminServiceService, adminService(admin, admins));
    this.addDirect(acquireMethod(engine, flow.shedder, clients));
    this.addDirect(shouldRateLimit(envoy, clients));
    this.admission = new AdmissionController(flow.shedder);
    this.port = new Http2Port(this.route.bind(this), this.admission);
    this.maxAge = flow.maxAge;
    this.health.addToServer(this.server);
    this.serving = false;
    reflection().addToServer(this.server);
  }

  set serving(serving: boolean) {
    for (const name of HEALTH_NAMES) this.health.setStatus(name, serving ? 'SERVING' : 'NOT_SERVING');
  }

  /** Resolves to the port. */
  listen(address: string, certificates: Certificates): Promise<number> {
    return this.port.listen(parseAddress(address, '--listen'), certificates);
  }

  /**
   * Lets calls finish for up to `graceMs`; without a bound, one open stream would hold it forever.
   * Then `answerRest` is their last chance of an answer.
   */
  async close(graceMs: number, answerRest: () => Promise<void>): Promise<void> {
    const finished = this.port.close();
    await within(graceMs, 'a client', finished).catch(() => {});
    await answerRest();
    await within(LAST_ANSWERS_MS, 'a client', finished).catch(() => {});
    this.port.destroy();
  }

  private addDirect<Request, Response>(method: DirectMethod<Request, Response>): void {
    const { definition, auth, handle } = method;
    this.direct.set(definition.path, method as DirectMethod<unknown, unknown>);
    // For the calls that `serveDirectly` leaves.
    this.server.addService({ method: definition }, { method: auth.unary(handle) });
  }

  private route(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    const path = headers[':path'];
    const method = this.direct.get(path);
    if (method && !this.admission.admits(stream, headers)) return;
    if (method || path === LIMITER_SERVICE.report.path) this.maxAge.notice(stream, path !== SHOULD_RATE_LIMIT_PATH);
    if (method && serveDirectly(method, stream, headers)) return;
    (this.server as unknown as Internals)._streamHandler([], stream, headers);
  }
}
