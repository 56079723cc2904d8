import { type Context, Hono } from 'hono';
import { etag } from 'hono/etag';
import { secureHeaders } from 'hono/secure-headers';
import type { Logger } from 'pino';
import { AdminServiceService } from '../../proto/gen/weir/v1/admin.js';
import type { Access } from '../access/access.js';
import type { AdminMethod, AdminMethods } from '../admin/service.js';
import { readAsset } from '../support/assets.js';
import { orLimited, ownNameOnly } from '../transport/http/guards.js';
import { type Env, jsonError, jsonService, type Method } from '../transport/http/json.js';
import type { Routes } from '../transport/http/server.js';

const FILES: Record<string, [file: string, type: string]> = {
  '/': ['index.html', 'text/html; charset=utf-8'],
  '/dashboard/main.js': ['main.js', 'text/javascript; charset=utf-8'],
  '/dashboard/style.css': ['style.css', 'text/css; charset=utf-8'],
  '/dashboard/icon.svg': ['icon.svg', 'image/svg+xml'],
};

const [NONE, SELF] = [["'none'"], ["'self'"]];
const HEADERS = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    imgSrc: SELF,
    connectSrc: SELF,
    baseUri: NONE,
    formAction: NONE,
    frameAncestors: NONE,
    requireTrustedTypesFor: ["'script'"],
  },
  xFrameOptions: 'DENY',
  // HSTS would force HTTPS on every port of the host.
  strictTransportSecurity: false,
});

/** Why a request may be another site's doing, if it may. */
function crossSiteFault({ req }: Context): string | undefined {
  const [site, origin] = [req.header('sec-fetch-site'), req.header('origin')];
  // Sec-Fetch-Site holds behind a proxy that rewrites Host, but browsers send it only to HTTPS and loopback.
  const own = site ? site === 'same-origin' : !origin || origin.split('://')[1] === req.header('host');
  if (!own) return "another site's page may not call this";
  // Another site's page can send this type only after a CORS preflight, which the node never grants.
  return /^application\/json\b/i.test(req.header('content-type') ?? '')
    ? undefined
    : 'set Content-Type to application/json';
}

/** The page, which holds no data and so needs no token, and AdminService as JSON for it to call. */
export function dashboardRoutes(methods: AdminMethods, access: Access, log: Logger): Routes {
  const api = new Hono<Env>().onError((error, c) => jsonError(c, error, log));
  api.use(
    HEADERS,
    ownNameOnly(() => access.isOpen('admin')),
    async (c, next) => {
      const message = crossSiteFault(c);
      return message ? c.json({ code: 'permission-denied', message }, 403) : next();
    },
    orLimited('admin', access),
  );
  const serve = jsonService(api, 'weir.v1.AdminService', { alwaysEmitImplicit: true });
  for (const [name, { handle }] of Object.entries<AdminMethod<never, unknown>>(methods)) {
    serve(name, AdminServiceService[name as keyof AdminMethods] as Method<unknown, unknown>, async (request, c) =>
      handle(request as never, c.get('caller')),
    );
  }
  return (root) => {
    root.route('/v1/admin', api);
    for (const [path, [file, type]] of Object.entries(FILES)) {
      root.get(path, HEADERS, etag(), (c) =>
        c.body(readAsset(`dist/server/dashboard/page/${file}`).toString(), 200, {
          'content-type': type,
          'cache-control': 'no-cache',
        }),
      );
    }
  };
}
