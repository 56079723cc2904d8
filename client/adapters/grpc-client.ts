import { InterceptingCall, type Interceptor, status } from '@grpc/grpc-js';
import { quote } from '../../core/error.js';
import { checkOptionNames, invalid } from '../../core/input.js';
import type { Weir } from '../api.js';
import { type FlowOption, ProtectedCall } from './grpc-call.js';
import type { GrpcInterceptor } from './grpc-types.js';
import { checkFlowOptions } from './options.js';

export interface ProtectCallsOptions {
  /** The methods, as `/package.Service/Method`, that are safe to send twice. No other is ever retried. */
  idempotent?: readonly string[] | ((path: string) => boolean) | undefined;
  /** The codes that count against the breaker. Default: UNAVAILABLE, DEADLINE_EXCEEDED, INTERNAL, UNKNOWN, DATA_LOSS. */
  failureCodes?: readonly status[] | undefined;
  /** As for `protect`: gives the breaker a state of its own, such as one for each method. */
  key?: string | ((path: string) => string) | undefined;
  /** As for `protect`. A function is given the method and the call's metadata. */
  tenant?: FlowOption;
  priority?: FlowOption;
}

const FAILURE_CODES: readonly status[] = [
  status.UNAVAILABLE,
  status.DEADLINE_EXCEEDED,
  status.INTERNAL,
  status.UNKNOWN,
  status.DATA_LOSS,
];

/** A grpc-js client interceptor that makes each call through `weir.protect(breaker, ...)`. */
export function protectCalls(weir: Weir, breaker: string, options: ProtectCallsOptions = {}): GrpcInterceptor {
  checkOptionNames(options, ['idempotent', 'failureCodes', 'key', 'tenant', 'priority']);
  checkFlowOptions(options);
  const { idempotent = [], failureCodes = FAILURE_CODES, key, tenant, priority } = options;
  if (typeof weir?.protect !== 'function') throw invalid(`give a Weir client, awaited, not ${quote(weir)}`);
  if (!Array.isArray(failureCodes) || !failureCodes.every((code) => Number.isInteger(code) && code > 0)) {
    throw invalid('failureCodes must be a list of gRPC status codes other than OK');
  }
  const isPath = (path: string): boolean => /^\/[^/]+\/[^/]+$/.test(path);
  if (typeof idempotent !== 'function' && !(Array.isArray(idempotent) && idempotent.every(isPath))) {
    throw invalid('idempotent must be a function, or a list of methods such as /package.Service/Method');
  }
  return (...[callOptions, nextCall]: Parameters<Interceptor>) => {
    const { path, requestStream } = callOptions.method_definition;
    const terms = {
      breaker,
      failureCodes,
      tenant,
      priority,
      key: typeof key === 'function' ? key(path) : key,
      // A stream of requests would have to be kept whole to be sent again.
      repeatable: !requestStream && (typeof idempotent === 'function' ? idempotent(path) : idempotent.includes(path)),
    };
    return new InterceptingCall(new ProtectedCall(weir, terms, callOptions, nextCall));
  };
}
