import type { IncomingHttpHeaders } from 'node:http';
import { Hono } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Logger } from 'pino';
import type { GateRequest } from '../../../client/gateway/types.js';
import { invalid } from '../../../core/input.js';
import { policiesFor } from '../../access/documents.js';
import type { Engine } from '../../engine/engine.js';
import { FORWARD_AUTH, optionsOf } from './forward-auth-options.js';
import { type Env, jsonError } from './json.js';
import type { Routes } from './server.js';

/** The request as the proxy met it. Its peer is the address that it appended to X-Forwarded-For. */
function requestOf(headers: IncomingHttpHeaders, onEnd: GateRequest['onEnd']): GateRequest {
  const needed = (name: string): string => {
    const value = headers[name.toLowerCase()];
    if (typeof value !== 'string') throw invalid(`the proxy must set ${name}`);
    return value;
  };
  const path = needed('X-Forwarded-Uri').replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`);
  const method = needed('X-Forwarded-Method');
  const hops = needed('X-Forwarded-For');
  const comma = hops.lastIndexOf(',');
  const original: IncomingHttpHeaders = {
    ...headers,
    'x-forwarded-for': hops.slice(0, Math.max(0, comma)),
    host: headers['x-forwarded-host'] as string | undefined,
  };
  return {
    method,
    path,
    address: hops.slice(comma + 1).trim(),
    grpc: /^application\/grpc/i.test(headers['content-type'] ?? ''),
    header: (name) => original[name],
    onEnd,
  };
}

/** Applies the policies for a proxy that asks before it forwards. */
export function forwardAuth(engine: Engine, log: Logger): Routes {
  const app = new Hono<Env>().onError((error, c) => jsonError(c, error, log));
  let warned = false;
  // A proxy never says when a request ends, so a permit goes back at once.
  const onEnd = (release: () => void): void => {
    if (!warned) log.warn('forward-auth cannot count its requests against a concurrency rule; use middleware');
    warned = true;
    release();
  };
  app.all(`${FORWARD_AUTH}/*`, async (c) => {
    const { incoming } = c.env;
    const { as403, ...options } = optionsOf(incoming, c.req.path);
    const caller = c.get('caller');
    if (caller.grant)
      options.policy = policiesFor(caller.grant, engine.view.rules.document.policies ?? {}, options.policy);
    const request = requestOf(incoming.headers, onEnd);
    const { allowed, status, message, headers } = await engine.applyPolicies(request, options, caller);
    if (allowed) return c.body(null, 204, headers);
    if (!as403) return c.text(`${message}\n`, status as ContentfulStatusCode, headers);
    // nginx takes any other status for a failure, and reads no body. A header's characters are bytes.
    const bytes = Buffer.from(message).toString('latin1');
    return c.body(null, 403, { ...headers, 'weir-status': `${status}`, 'weir-message': bytes, 'content-length': '0' });
  });
  return (root, _clients, _ready, limited) => root.use(`${FORWARD_AUTH}/*`, limited).route('/', app);
}
