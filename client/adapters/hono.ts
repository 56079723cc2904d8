import type { Context, MiddlewareHandler } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { checkFunction } from '../../core/input.js';
import type { Decision } from '../../core/limits/decision.js';
import type { Weir } from '../api.js';
import type { GateAnswer } from '../gateway/types.js';
import { type Bindings, Exchange } from './fetch-exchange.js';
import type { Framework } from './inbound.js';
import { type Decided, hand, MiddlewareCore, PLAIN_TEXT } from './middleware-core.js';
import type { Awaitable, LimitOptions } from './options.js';

declare module 'hono' {
  interface ContextVariableMap extends Decided {}
}

/** `A` is what the handler is called with. */
export interface FetchLimitOptions<R, A extends unknown[]> extends LimitOptions<R, Response> {
  /** Gives the response to a refusal. The answer's headers are added to it. */
  onRefused?: ((request: R, answer: GateAnswer) => Awaitable<Response>) | undefined;
  /** The socket's peer, which a Fetch request does not tell. By default, what @hono/node-server gives. */
  address?: ((...args: A) => string | undefined) | undefined;
}

function fetchStyle<R, A extends unknown[]>(
  raw: (request: R) => Request,
  address: (...args: A) => string | undefined,
  hand: (request: R, decision: Decision) => void,
): Framework<R, Exchange<A>, Response> {
  return {
    method: (request) => raw(request).method,
    path(request): string {
      const { url } = raw(request);
      return url.slice(url.indexOf('/', url.indexOf('//') + 2));
    },
    header: (request, name) => raw(request).headers.get(name),
    address: (_request, exchange) => address(...exchange.args),
    whenOver: (exchange, done) => exchange.whenOver(done),
    whenSent: (exchange, done) => exchange.whenSent(done),
    whenAnswered(exchange, done): void {
      exchange.onResponse = done;
    },
    shared: raw,
    hand,
  };
}

function peerOf(bindings: unknown): string | undefined {
  return (bindings as Bindings)?.incoming?.socket.remoteAddress;
}

/** Hono middleware. */
export function limit(weir: Weir, options: FetchLimitOptions<Context, [Context]> = {}): MiddlewareHandler {
  const { address = (c) => peerOf(c.env), onRefused } = options;
  const framework = fetchStyle(
    (c: Context) => c.req.raw,
    address,
    (c, decision) => c.set('weirDecision', decision),
  );
  const core = new MiddlewareCore(weir, framework, options, ['address']);
  return async (c, next) => {
    const exchange = new Exchange<[Context]>(c.req.raw, [c], c.env);
    try {
      const answer = await core.decide(c, exchange);
      const { headers } = answer;
      if (answer.allowed) {
        await next();
        // Until a handler has answered, Hono gives an empty 200 in its place.
        const body = c.finalized && exchange.follow(c.res);
        if (body) c.res = new Response(body, c.res);
      } else if (onRefused) {
        c.status(answer.status as ContentfulStatusCode);
        c.res = await onRefused(c, answer);
      } else {
        return c.text(answer.message, answer.status as ContentfulStatusCode, headers);
      }
      // A limiter further in has told of the tightest.
      for (const name in headers) if (!c.res.headers.has(name)) c.header(name, headers[name]);
    } finally {
      core.forget(c);
      exchange.answered();
    }
  };
}

/** Wraps any handler that takes a Fetch `Request` and gives a `Response`. */
export function limitFetch<A extends unknown[]>(
  weir: Weir,
  handler: (request: Request & Decided, ...rest: A) => Response | Promise<Response>,
  options: FetchLimitOptions<Request, [Request, ...A]> = {},
): (request: Request, ...rest: A) => Promise<Response> {
  const { address = (...args) => peerOf(args[1]), onRefused } = options;
  checkFunction(handler, 'the handler');
  const framework = fetchStyle((request: Request) => request, address, hand);
  const core = new MiddlewareCore(weir, framework, options, ['address']);
  return async (...args) => {
    const exchange = new Exchange(args[0], args, args[1] as Bindings);
    try {
      const answer = await core.decide(args[0], exchange);
      const { allowed, status, message, headers } = answer;
      if (!(allowed || onRefused)) {
        return new Response(message, { status, headers: { ...headers, 'content-type': PLAIN_TEXT } });
      }
      const response = await (allowed ? handler(...args) : onRefused!(args[0], answer));
      // An upgrade cannot be copied, and the headers of a redirect or a fetched response cannot be changed.
      if (response.status < 200) return response;
      const copy = new Response(exchange.follow(response) ?? response.body, response);
      for (const name in headers) if (!copy.headers.has(name)) copy.headers.set(name, headers[name]!);
      return copy;
    } finally {
      core.forget(args[0]);
      exchange.answered();
    }
  };
}
