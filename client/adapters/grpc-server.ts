import { Metadata, ServerInterceptingCall, type ServerInterceptor, type StatusObject, status } from '@grpc/grpc-js';
import type { GateAnswer } from '../gateway/types.js';
import type { Weir } from '../weir.js';
import { plainStatus, refusalStatus } from './grpc-status.js';
import type { GrpcInterceptor } from './grpc-types.js';
import { type Framework, MiddlewareCore } from './middleware-core.js';
import type { LimitOptions } from './options.js';

/** An inbound call, as `key`, `user` and `apiKey` see it. */
export interface GrpcCall {
  /** `/package.Service/Method`. */
  readonly path: string;
  readonly metadata: Metadata;
  /** The socket's peer, without its port. */
  readonly address: string | undefined;
}

export interface GrpcLimitOptions extends LimitOptions<GrpcCall> {
  /** Told why a call was answered with INTERNAL, such as an unknown rule. Default: `console.error`. */
  onError?: ((error: unknown) => void) | undefined;
}

interface Progress {
  over: boolean;
  readonly listeners: (() => void)[];
  headers?: GateAnswer['headers'];
}

const GRPC: Framework<GrpcCall, Progress> = {
  grpc: true,
  method: () => 'POST',
  path: (call) => call.path,
  header: (call, name) => call.metadata.get(name).map(String),
  address: (call) => call.address,
  shared: (call) => call.metadata,
  whenOver(progress, done): void {
    if (progress.over) done();
    else progress.listeners.push(done);
  },
};

function withHeaders(metadata: Metadata, headers: GateAnswer['headers'] = {}): Metadata {
  // The app may send the same object on other calls.
  const copy = metadata.clone();
  // A limiter further in has told of the tightest.
  for (const name in headers) if (copy.get(name).length === 0) copy.set(name, headers[name]!);
  return copy;
}

function statusOf({ status: http, message, retryAfterMs, headers, decision }: GateAnswer): StatusObject {
  if (http === 403 && decision === undefined && retryAfterMs === undefined) {
    return plainStatus(status.PERMISSION_DENIED, message);
  }
  const code = decision?.reason === 'unavailable' ? status.UNAVAILABLE : status.RESOURCE_EXHAUSTED;
  return refusalStatus(code, message, retryAfterMs, withHeaders(new Metadata(), headers));
}

/** A grpc-js server interceptor. A call is one decision, however many messages it streams. */
export function limit(weir: Weir, options: GrpcLimitOptions = {}): GrpcInterceptor {
  const { onError = console.error } = options;
  const core = new MiddlewareCore(weir, GRPC, options, ['onError']);
  return (...[{ path }, call]: Parameters<ServerInterceptor>) => {
    const progress: Progress = { over: false, listeners: [] };
    const fail = (error: unknown): void => {
      call.sendStatus(plainStatus(status.INTERNAL, 'the rate limiter failed'));
      onError(error);
    };
    const onReceiveMetadata = (metadata: Metadata, next: (metadata: Metadata) => void): void => {
      const follow = (answer: GateAnswer): void => {
        if (progress.over) return;
        progress.headers = answer.headers;
        if (answer.allowed) next(metadata);
        else call.sendStatus(statusOf(answer));
      };
      const answer = core.decide({ path, metadata, address: call.getConnectionInfo().remoteAddress }, progress);
      if (answer instanceof Promise) answer.then(follow, fail);
      else follow(answer);
    };
    // grpc-js calls this once at the end of every call, cancelled or not.
    const onCancel = (): void => {
      progress.over = true;
      for (const done of progress.listeners.splice(0)) done();
    };
    return new ServerInterceptingCall(call, {
      start: (next) => next({ onReceiveMetadata, onCancel }),
      sendMetadata: (metadata, next) => next(withHeaders(metadata, progress.headers)),
    });
  };
}
