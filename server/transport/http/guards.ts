// Who may reach an HTTP route.

import { isIP } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { HttpBindings } from '@hono/node-server';
import type { Context, MiddlewareHandler } from 'hono';
import type { WeirError } from '../../../core/error.js';
import type { Access, Proof, Role } from '../../access/access.js';
import type { Caller } from '../../access/caller.js';
import { envoyTargetOf, FORWARD_AUTH } from './forward-auth-options.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** Set by `only`. */
    caller: Caller;
  }
}

function proofOf({ env, req }: Context<{ Bindings: HttpBindings }>): Proof {
  return {
    address: env.incoming.socket.remoteAddress ?? '',
    // A proxy leaves Authorization to its own caller.
    authorization: req.header('weir-authorization') ?? req.header('authorization'),
    certified: (env.incoming.socket as TLSSocket).authorized === true,
  };
}

/** Lets a request through only if its caller has the role. A limited token is refused. */
export function only(role: Role, access: Access): MiddlewareHandler<{ Bindings: HttpBindings }> {
  return admitting((proof) => access.admit(role, proof));
}

/** As `only`, for routes that hold a limited token to its grant. */
export function orLimited(role: Role, access: Access): MiddlewareHandler<{ Bindings: HttpBindings }> {
  return admitting((proof) => access.admitLimited(role, proof));
}

/** The metrics name every team's rules. */
export function readsAll(access: Access): MiddlewareHandler<{ Bindings: HttpBindings }> {
  return admitting((proof) => {
    const caller = access.admitLimited('client', proof);
    if (caller.grant?.patterns.read.includes('*') === false)
      throw caller.grant.refusal('read "*", as the metrics need');
    return caller;
  });
}

function admitting(admit: (proof: Proof) => Caller): MiddlewareHandler<{ Bindings: HttpBindings }> {
  return async (c, next) => {
    try {
      c.set('caller', admit(proofOf(c)));
    } catch (error) {
      const { code, message } = error as WeirError;
      return c.text(`${message}\n`, code === 'unauthenticated' ? 401 : 403, { 'www-authenticate': 'Bearer' });
    }
    return next();
  };
}

/** Caddy and Envoy pass the visitor's Host on. A browser always sends `Connection: keep-alive`, which no page can change. */
function isProxyAsking({ req, env }: Context<{ Bindings: HttpBindings }>): boolean {
  const forwarded = req.path.startsWith(FORWARD_AUTH) && req.header('x-forwarded-host') !== undefined;
  return (
    (forwarded || envoyTargetOf(env.incoming) !== undefined) && !/keep-alive/i.test(req.header('connection') ?? '')
  );
}

/** Another site can point its own name at loopback, and a browser then takes the node for that site. */
export function ownNameOnly(applies: () => boolean): MiddlewareHandler {
  return async (c, next) => {
    if (!applies() || isProxyAsking(c)) return next();
    const { hostname } = new URL(c.req.url);
    if (hostname === 'localhost' || hostname.startsWith('[') || isIP(hostname)) return next();
    return c.text('a node with no token answers only to localhost or its address; set Host to one\n', 403);
  };
}

/** A browser sends Origin with every POST, under any host name, and a page needs no CORS grant to post a form. */
export const noWebPages: MiddlewareHandler = async (c, next) =>
  c.req.header('origin') === undefined
    ? next()
    : c.json({ code: 'permission-denied', message: 'a web page may not call this' }, 403);
