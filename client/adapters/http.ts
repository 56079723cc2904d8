import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { checkFunction } from '../../core/input.js';
import type { Weir } from '../weir.js';
import { MiddlewareCore } from './middleware-core.js';
import { follow, NODE } from './node-messages.js';
import type { LimitOptions } from './options.js';

export interface HttpLimitOptions extends LimitOptions<IncomingMessage> {
  /** Told why a request was answered with 500, such as an unknown rule. Default: `console.error`. */
  onError?: ((error: unknown) => void) | undefined;
}

/** Wraps a `node:http` request listener. */
export function limit(weir: Weir, listener: RequestListener, options: HttpLimitOptions = {}): RequestListener {
  const { onError = console.error } = options;
  checkFunction(listener, 'the request listener');
  const core = new MiddlewareCore<IncomingMessage, ServerResponse>(weir, NODE, options, ['onError']);
  return (request, response) => {
    const answer = core.decide(request, response);
    if (!(answer instanceof Promise)) return follow(answer, response) && listener(request, response);
    return answer.then(
      (made) => follow(made, response) && listener(request, response),
      (error) => {
        response.statusCode = 500;
        response.end();
        onError(error);
      },
    );
  };
}
