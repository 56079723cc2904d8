import { Metadata, ServerInterceptingCall, type ServerInterceptor, type StatusObject, status } from '@grpc/grpc-js';
import type { Decision } from '../../core/limits/decision.js';
import type { Weir } from '../api.js';
import type { GateAnswer } from '../gateway/types.js';
import { plainStatus, refusalStatus } from './grpc-status.js';
import type { GrpcInterceptor } from './grpc-types.js';
import type { Framework } from './inbound.js';
import { type Decided, hand, MiddlewareCore } from './middleware-core.js';
import type { Awaitable, LimitOptions } from './options.js';

/** An inbound call, as the options' functions see it. */
export interface GrpcCall {
  /** `/package.Service/Method`. */
  readonly path: string;
  readonly metadata: Metadata;
  /** The socket's peer, without its port. */
  readonly address: string | undefined;
}

export interface GrpcStatus {
  readonly code: number;
  readonly details: string;
}

export interface GrpcLimitOptions extends LimitOptions<GrpcCall, GrpcStatus> {
  /** Gives a refusal another code or other details. */
  onRefused?: ((call: GrpcCall, answer: GateAnswer) => Awaitable<Partial<GrpcStatus> | undefined>) | undefined;
  /** Told why a call was answered with INTERNAL, such as an unknown rule. Default: `console.error`. */
  onError?: ((error: unknown) => void) | undefined;
}

interface Progress {
  over: boolean;
  readonly listeners: (() => void)[];
  headers?: GateAnswer['headers'];
  onStatus?: ((status: GrpcStatus) => void) | undefined;
}

const GRPC: Framework<GrpcCall, Progress, GrpcStatus> = {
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
  whenAnswered(progress, done): void {
    progress.onStatus = done;
  },
  hand: (call, decision) => hand(call.metadata, decision),
};

/** For a handler: the decision that let its call in. */
export function decisionOf(call: { readonly metadata: object }): Decision | undefined {
  return (call.metadata as Decided).weirDecision;
}

function withHeaders(metadata: Metadata, headers: GateAnswer['headers'] = {}): Metadata {
  // The app may send the same object on other calls.
  const copy = metadata.clone();
  // A limiter further in has told of the tightest.
  for (const name in headers) if (copy.get(name).length === 0) copy.set(name, headers[name]!);
  return copy;
}

function statusOf(answer: GateAnswer, own?: Partial<GrpcStatus>): StatusObject {
  const { retryAfterMs, headers, decision } = answer;
  const details = own?.details ?? answer.message;
  if (answer.status === 403 && decision === undefined && retryAfterMs === undefined) {
    return plainStatus(own?.code ?? status.PERMISSION_DENIED, details);
  }
  const code = decision?.reason === 'unavailable' ? status.UNAVAILABLE : status.RESOURCE_EXHAUSTED;
  return refusalStatus(own?.code ?? code, details, retryAfterMs, withHeaders(new Metadata(), headers));
}

/** A grpc-js server interceptor. A call is one decision, however many messages it streams. */
export function limit(weir: Weir, options: GrpcLimitOptions = {}): GrpcInterceptor {
  const { onError = console.error, onRefused } = options;
  const core = new MiddlewareCore(weir, GRPC, options, ['onError']);
  return (...[{ path }, call]: Parameters<ServerInterceptor>) => {
    const progress: Progress = { over: false, listeners: [] };
    const fail = (error: unknown): void => {
      call.sendStatus(plainStatus(status.INTERNAL, 'the rate limiter failed'));
      onError(error);
    };
    const onReceiveMetadata = (metadata: Metadata, next: (metadata: Metadata) => void): void => {
      const inbound = { path, metadata, address: call.getConnectionInfo().remoteAddress };
      const refuse = async (answer: GateAnswer): Promise<void> =>
        call.sendStatus(statusOf(answer, await onRefused!(inbound, answer)));
      const follow = (answer: GateAnswer): void => {
        if (progress.over) return;
        progress.headers = answer.headers;
        if (answer.allowed) next(metadata);
        else if (onRefused) refuse(answer).catch(fail);
        else call.sendStatus(statusOf(answer));
      };
      const answer = core.decide(inbound, progress);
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
      sendStatus(sent, next): void {
        if (!progress.over) progress.onStatus?.(sent);
        progress.onStatus = undefined;
        next(sent);
      },
    });
  };
}
