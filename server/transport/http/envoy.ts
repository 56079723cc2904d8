import { bodyLimit } from 'hono/body-limit';
import type { Logger } from 'pino';
import { RateLimitResponse_Code as Code } from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import { withinGrant } from '../../access/methods.js';
import type { EnvoyService } from '../../envoy/service.js';
import { publicError } from '../../support/public-error.js';
import { SHOULD_RATE_LIMIT_PATH } from '../grpc/envoy.js';
import { requestFromJson, responseToJson } from './envoy-json.js';
import { noWebPages } from './guards.js';
import type { Routes } from './server.js';

const MAX_BODY_BYTES = 1024 * 1024;

export function envoyRoutes(envoy: EnvoyService, log: Logger): Routes {
  return (app, _clients, ready, limited) => {
    app.get('/healthcheck', (c) => (ready() ? c.text('OK') : c.body(null, 500)));
    app.all('/json', limited, noWebPages, bodyLimit({ maxSize: MAX_BODY_BYTES }), async (c) => {
      const text = await c.req.text();
      try {
        const [request, caller] = [requestFromJson(text), c.get('caller')];
        const response = await withinGrant(caller, SHOULD_RATE_LIMIT_PATH, request, () =>
          envoy.answer(request, caller),
        );
        const status = response.overallCode === Code.OK ? 200 : 429;
        return c.body(responseToJson(response), status, { 'content-type': 'application/json' });
      } catch (error) {
        const { code, message } = publicError(error, log);
        return c.text(`${message}\n`, code === 'invalid-argument' ? 400 : code === 'permission-denied' ? 403 : 503);
      }
    });
  };
}
