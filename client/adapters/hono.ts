import type { Context, MiddlewareHandler } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { checkFunction } from '../../core/input.js';
import type { Weir } from '../weir.js';
import { type Bindings, Exchange } from './fetch-exchange.js';
import { type Framework, MiddlewareCore, PLAIN_TEXT } from './middleware-core.js';
import type { LimitOptions } from './options.js';

/** `A` is what the handler is called with. */
export interface FetchLimitOptions<R, A extends unknown[]> extends LimitOptions<R> {
  /** The socket's peer, which a Fetch request does not tell. By default, what @hono/node-server gives. */
  address?: ((...args: A) => string | undefined) | undefined;
}

function fetchStyle<R, A extends unknown[]>(
  raw: (request: R) => Request,
  address: (...args: A) => string | undefined,
): Framework<R, Exchange<A>> {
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
    shared: raw,
  };
}

function peerOf(bindings: unknown): string | undefined {
  return (bindings as Bindings)?.incoming?.socket.remoteAddress;
}

/** Hono middleware. */
export function limit(weir: Weir, options: FetchLimitOptions<Context, [Context]> = {}): MiddlewareHandler {
  const { address = (c) => peerOf(c.env) } = options;
  const framework = fetchStyle((c: Context) => c.req.raw, address);
  const core = new MiddlewareCore(weir, framework, options, ['address']);
  return async (c, next) => {
    const exchange = new Exchange<[Context]>(c.req.raw, [c], c.env);
    try {
      const { allowed, status, message, headers } = await core.decide(c, exchange);
      if (!allowed) return c.text(message, status as ContentfulStatusCode, headers);
      await next();
      const body = exchange.follow(c.res);
      if (body) c.res = new Response(body, c.res);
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
  handler: (request: Request, ...rest: A) => Response | Promise<Response>,
  options: FetchLimitOptions<Request, [Request, ...A]> = {},
): (request: Request, ...rest: A) => Promise<Response> {
  const { address = (...args) => peerOf(args[1]) } = options;
  checkFunction(handler, 'the handler');
  const framework = fetchStyle((request: Request) => request, address);
  const core = new MiddlewareCore(weir, framework, options, ['address']);
  return async (...args) => {
    const exchange = new Exchange(args[0], args, args[1] as Bindings);
    try {
      const { allowed, status, message, headers } = await core.decide(args[0], exchange);
      if (!allowed) return new Response(message, { status, headers: { ...headers, 'content-type': PLAIN_TEXT } });
      const response = await handler(...args);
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
