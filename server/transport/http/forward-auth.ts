import { Hono } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Logger } from 'pino';
import { policiesFor } from '../../access/documents.js';
import type { Engine } from '../../engine/engine.js';
import { FORWARD_AUTH, optionsOf } from './forward-auth-options.js';
import { requestOf } from './forward-auth-request.js';
import { type Env, jsonError } from './json.js';
import type { Routes } from './server.js';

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
    const { as403, proxy, address, ...options } = optionsOf(incoming, c.req.path);
    const caller = c.get('caller');
    if (caller.grant)
      options.policy = policiesFor(caller.grant, engine.view.rules.document.policies ?? {}, options.policy);
    const request = requestOf(incoming, { proxy, address }, onEnd);
    const { allowed, status, message, headers } = await engine.applyPolicies(request, options, caller);
    // Envoy takes only a 200 for consent, and any 5xx for an outage.
    if (allowed) return c.body(null, proxy === 'envoy' ? 200 : 204, headers);
    if (proxy === 'envoy' && status >= 500 && !as403) {
      return c.text(`${message}\n`, 429, { ...headers, 'weir-status': `${status}` });
    }
    if (!as403) return c.text(`${message}\n`, status as ContentfulStatusCode, headers);
    // nginx takes any other status for a failure, and reads no body. A header's characters are bytes.
    const bytes = Buffer.from(message).toString('latin1');
    return c.body(null, 403, { ...headers, 'weir-status': `${status}`, 'weir-message': bytes, 'content-length': '0' });
  });
  return (root, _clients, _ready, limited) => root.use(`${FORWARD_AUTH}/*`, limited).route('/', app);
}
