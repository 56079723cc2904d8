import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context, MiddlewareHandler } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { checkFunction } from '../../core/input.js';
import type { Weir } from '../weir.js';
import { type Framework, Front, PLAIN_TEXT } from './front.js';
import { whenOver } from './node-messages.js';
import type { LimitOptions } from './options.js';

/** `A` is what the handler is called with. */
export interface FetchLimitOptions<R, A extends unknown[]> extends LimitOptions<R> {
  /** The socket's peer, which a Fetch request does not tell. By default, what @hono/node-server gives. */
  address?: ((...args: A) => string | undefined) | undefined;
}

/** What @hono/node-server gives a handler beside its request. */
type Bindings = { incoming?: IncomingMessage; outgoing?: ServerResponse } | undefined;

/** One call of a handler. With no Node response to follow, it is over once the handler answers or the caller goes. */
class Exchange<A> {
  private done: (() => void) | undefined = undefined;

  constructor(
    private readonly request: Request,
    readonly args: A,
    private readonly bindings: Bindings,
  ) {}

  whenOver(done: () => void): void {
    const outgoing = this.bindings?.outgoing;
    if (outgoing) {
      whenOver(outgoing, done);
      return;
    }
    this.done = done;
    if (this.request.signal.aborted) this.end();
    else this.request.signal.addEventListener('abort', this);
  }

  handleEvent(): void {
    this.end();
  }

  end(): void {
    const { done } = this;
    if (done === undefined) return;
    this.done = undefined;
    this.request.signal.removeEventListener('abort', this);
    done();
  }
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
  };
}

function peerOf(bindings: unknown): string | undefined {
  return (bindings as Bindings)?.incoming?.socket.remoteAddress;
}

/** Hono middleware. */
export function limit(weir: Weir, options: FetchLimitOptions<Context, [Context]> = {}): MiddlewareHandler {
  const { address = (c) => peerOf(c.env), ...rest } = options;
  const framework = fetchStyle((c: Context) => c.req.raw, address);
  const front = new Front(weir, framework, rest);
  return async (c, next) => {
    const exchange = new Exchange<[Context]>(c.req.raw, [c], c.env);
    try {
      const { allowed, status, message, headers } = await front.decide(c, exchange);
      if (!allowed) return c.text(message, status as ContentfulStatusCode, headers);
      await next();
      // A limit further in may have refused, and its headers are the ones that matter.
      for (const name in headers) if (!c.res.headers.has(name)) c.header(name, headers[name]);
    } finally {
      exchange.end();
    }
  };
}

/** Wraps any handler that takes a Fetch `Request` and gives a `Response`. */
export function limitFetch<A extends unknown[]>(
  weir: Weir,
  handler: (request: Request, ...rest: A) => Response | Promise<Response>,
  options: FetchLimitOptions<Request, [Request, ...A]> = {},
): (request: Request, ...rest: A) => Promise<Response> {
  const { address = (...args) => peerOf(args[1]), ...rest } = options;
  checkFunction(handler, 'the handler');
  const framework = fetchStyle((request: Request) => request, address);
  const front = new Front(weir, framework, rest);
  return async (...args) => {
    const exchange = new Exchange(args[0], args, args[1] as Bindings);
    try {
      const { allowed, status, message, headers } = await front.decide(args[0], exchange);
      if (!allowed) return new Response(message, { status, headers: { ...headers, 'content-type': PLAIN_TEXT } });
      const response = await handler(...args);
      // An upgrade cannot be copied, and the headers of a redirect or a fetched response cannot be changed.
      if (response.status < 200) return response;
      const copy = new Response(response.body, response);
      for (const name in headers) if (!copy.headers.has(name)) copy.headers.set(name, headers[name]!);
      return copy;
    } finally {
      exchange.end();
    }
  };
}
