import { promisify } from 'node:util';
import { Server, ServerCredentials, type UntypedHandleCall, type UntypedServiceImplementation } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { Logger } from 'pino';
import { AdminServiceService } from '../../../proto/gen/weir/v1/admin.js';
import type { LimiterServiceServer } from '../../../proto/gen/weir/v1/limiter.js';
import { type PeerServiceServer, PeerServiceService } from '../../../proto/gen/weir/v1/peer.js';
import { within } from '../../../runtime/deadline.js';
import { LIMITER_SERVICE } from '../../../wire/serializers.js';
import type { Access } from '../../access/access.js';
import { type Certificates, ReloadingCredentials } from '../../access/certificates.js';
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
import { USER_HEADER } from '../../support/audit.js';
import type { Streams } from '../../sync/streams.js';
import { AuthInterceptor, statusOf } from '../auth-interceptor.js';
import { addEnvoyService, ENVOY_HEALTH_NAMES, SHOULD_RATE_LIMIT_PATH } from './envoy.js';
import { reflection } from './reflection.js';
import { acceptSync } from './sync.js';

const HEALTH_NAMES: string[] = ['', 'weir.v1.LimiterService', ...ENVOY_HEALTH_NAMES];
/** Holds a full batch of the longest keys. */
const MAX_MESSAGE_BYTES = 4 * 1024 * 1024;
const MAX_CALLS_A_CONNECTION = 4096;
const LAST_ANSWERS_MS = 500;

/** What keeps a node's load in bounds. */
export interface Flow {
  readonly shedder: Shedder;
  readonly maxAge: MaxConnectionAge;
}

function limiterService(
  engine: Engine,
  streams: Streams,
  { shedder, maxAge }: Flow,
  auth: AuthInterceptor,
): LimiterServiceServer {
  return {
    acquire: auth.unary((_, call, caller) => {
      maxAge.notice(call);
      shedder.admit();
      return acquire(engine, call, caller);
    }),
    report: auth.unary(async (request, call, caller) => {
      maxAge.notice(call);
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
    'grpc.max_concurrent_streams': MAX_CALLS_A_CONNECTION,
    // Finds clients that died without closing their connection.
    'grpc.keepalive_time_ms': 10_000,
    'grpc.keepalive_timeout_ms': 10_000,
  });
  private readonly health = new HealthImplementation();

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
    this.server.addService(
      LIMITER_SERVICE,
      limiterService(engine, streams, flow, new AuthInterceptor(access, 'client', log)),
    );
    this.server.addService(PeerServiceService, peerService(engine, local, admins));
    this.server.addService(AdminServiceService, adminService(admin, admins));
    addEnvoyService(this.server, envoy, flow.maxAge, new AuthInterceptor(access, 'client', log));
    const deciding = [LIMITER_SERVICE.acquire.path, SHOULD_RATE_LIMIT_PATH];
    new AdmissionController(flow.shedder, deciding, MAX_CALLS_A_CONNECTION).addToServer(this.server);
    this.health.addToServer(this.server);
    this.serving = false;
    reflection().addToServer(this.server);
  }

  set serving(serving: boolean) {
    for (const name of HEALTH_NAMES) this.health.setStatus(name, serving ? 'SERVING' : 'NOT_SERVING');
  }

  /** Resolves to the port. */
  listen(address: string, certificates: Certificates): Promise<number> {
    const credentials = certificates.pems.cert
      ? new ReloadingCredentials(certificates)
      : ServerCredentials.createInsecure();
    return promisify(this.server.bindAsync).call(this.server, address, credentials);
  }

  /**
   * Lets calls finish for up to `graceMs`; without a bound, one open stream would hold it forever.
   * Then `answerRest` is their last chance of an answer.
   */
  async close(graceMs: number, answerRest: () => Promise<void>): Promise<void> {
    const finished = promisify(this.server.tryShutdown).call(this.server);
    await within(graceMs, 'a client', finished).catch(() => {});
    await answerRest();
    await within(LAST_ANSWERS_MS, 'a client', finished).catch(() => {});
    this.server.forceShutdown();
  }
}
