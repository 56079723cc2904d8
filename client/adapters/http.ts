import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { checkFunction } from '../../core/input.js';
import type { Weir } from '../api.js';
import type { GateAnswer } from '../gateway/types.js';
import { type Decided, MiddlewareCore } from './middleware-core.js';
import { follow, NODE } from './node-messages.js';
import type { LimitOptions } from './options.js';

export interface HttpLimitOptions extends LimitOptions<IncomingMessage, ServerResponse> {
  /** Sends a refusal, whose status and headers are already set. */
  onRefused?: ((request: IncomingMessage, response: ServerResponse, answer: GateAnswer) => unknown) | undefined;
  /** Told why a request was answered with 500, such as an unknown rule. Default: `console.error`. */
  onError?: ((error: unknown) => void) | undefined;
}

type Listener = (request: IncomingMessage & Decided, response: Parameters<RequestListener>[1]) => unknown;

/** Wraps a `node:http` request listener. */
export function limit(weir: Weir, listener: Listener, options: HttpLimitOptions = {}): RequestListener {
  const { onError = console.error, onRefused } = options;
  checkFunction(listener, 'the request listener');
  const core = new MiddlewareCore<IncomingMessage, ServerResponse>(weir, NODE, options, ['onError']);
  const fail = (error: unknown, response: ServerResponse): void => {
    response.statusCode = 500;
    response.end();
    onError(error);
  };
  const refuse = async (answer: GateAnswer, request: IncomingMessage, response: ServerResponse): Promise<void> => {
    try {
      await onRefused!(request, response, answer);
    } catch (error) {
      fail(error, response);
    }
  };
  const proceed = (answer: GateAnswer, request: IncomingMessage, response: ServerResponse): unknown =>
    follow(answer, response, onRefused !== undefined) &&
    (answer.allowed ? listener(request, response) : refuse(answer, request, response));
  return (request, response) => {
    const answer = core.decide(request, response);
    if (!(answer instanceof Promise)) return proceed(answer, request, response);
    return answer.then(
      (made) => proceed(made, request, response),
      (error) => fail(error, response),
    );
  };
}
