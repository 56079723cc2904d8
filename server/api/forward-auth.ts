import type { IncomingHttpHeaders } from 'node:http';
import { Hono } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Logger } from 'pino';
import type { GateRequest, HeaderStyle } from '../../client/gateway/types.js';
import type { Weir } from '../../client/weir.js';
import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { Routes } from './http.js';
import { type Env, jsonError } from './json.js';

/** The request as the proxy met it. Its peer is the address that it appended to X-Forwarded-For. */
function requestOf(headers: IncomingHttpHeaders): GateRequest {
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
  };
}

/** Applies the policies for a proxy that asks before it forwards. */
export function forwardAuth(weir: Weir, log: Logger): Routes {
  const app = new Hono<Env>().onError((error, c) => jsonError(c, error, log));
  app.all('/forward-auth', async (c) => {
    const { policy, headers: style, refuse } = c.req.query();
    if (refuse !== undefined && refuse !== '403') throw invalid(`refuse must be 403, not ${quote(refuse)}`);
    const options = { policy: policy?.split(','), headers: style as HeaderStyle | undefined };
    const { allowed, status, message, headers } = await weir.gate(requestOf(c.env.incoming.headers), options);
    if (allowed) return c.body(null, 204, headers);
    if (refuse === undefined) return c.text(`${message}\n`, status as ContentfulStatusCode, headers);
    // nginx takes any other status for a failure, and reads no body. A header's characters are bytes.
    const bytes = Buffer.from(message).toString('latin1');
    return c.body(null, 403, { ...headers, 'weir-status': `${status}`, 'weir-message': bytes, 'content-length': '0' });
  });
  return (root, clients) => root.use('/v1/forward-auth', clients).route('/v1', app);
}
