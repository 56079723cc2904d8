import type { JsonWriteOptions } from '@bufbuild/protobuf';
import type { HttpBindings } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import type { Logger } from 'pino';
import type { ErrorCode } from '../../../core/error.js';
import { invalid } from '../../../core/input.js';
import { LimiterServiceService } from '../../../proto/gen/weir/v1/limiter.js';
import { withinGrant } from '../../access/methods.js';
import { acquire } from '../../engine/acquire.js';
import type { Engine } from '../../engine/engine.js';
import { checkBreakerNames } from '../../engine/report-input.js';
import type { Shedder } from '../../overload/shedder.js';
import { publicError } from '../../support/public-error.js';
import { descriptors, readJson, writeJson } from '../descriptors.js';
import { noWebPages } from './guards.js';
import type { Routes } from './server.js';

export type Env = { Bindings: HttpBindings };

export const MAX_BODY_BYTES = 256 * 1024;

const STATUS: Partial<Record<ErrorCode, ContentfulStatusCode>> = {
  'invalid-argument': 400,
  'invalid-rules': 400,
  'unknown-rule': 404,
  'permission-denied': 403,
  conflict: 409,
};

export interface Method<Request, Response> {
  readonly path: string;
  requestDeserialize(bytes: Buffer): Request;
  responseSerialize(response: Response): Buffer;
}

/** An error as every route under /v1 answers it. */
export function jsonError(c: Context, error: unknown, log: Logger): Response {
  const { code, message } = publicError(error, log);
  return c.json({ code, message }, STATUS[code] ?? 503);
}

/** Undefined if the body is too long. */
async function bodyOf({ env: { incoming } }: Context<Env>): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
      size += chunk.length;
      if (size > MAX_BODY_BYTES) return undefined;
      chunks.push(chunk);
    }
  } catch {
    throw invalid('the body was cut short');
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}

type Serve = <Request, Response>(
  name: string,
  method: Method<Request, Response>,
  handle: (request: Request, c: Context<Env>) => Promise<Response>,
) => void;

/** Gives a function that adds a method of `service` to `app`, in protobuf's JSON form. */
export function jsonService(app: Hono<Env>, service: string, writing?: Partial<JsonWriteOptions>): Serve {
  const { methods } = descriptors().getService(service)!;

  return <Request, Response>(
    name: string,
    method: Method<Request, Response>,
    handle: (request: Request, c: Context<Env>) => Promise<Response>,
  ): void => {
    const { input, output } = methods.find(({ localName }) => localName === name)!;
    app.post(`/${name}`, async (c) => {
      const body = await bodyOf(c);
      if (body === undefined) {
        const message = `the body has more than ${MAX_BODY_BYTES} bytes`;
        return c.json({ code: 'invalid-argument', message }, 413, { connection: 'close' });
      }
      const request = readJson(input, body, method.requestDeserialize);
      const response = await withinGrant(c.get('caller'), method.path, request, () => handle(request, c));
      const bytes = method.responseSerialize(response);
      return c.body(`${writeJson(output, bytes, writing)}\n`, 200, {
        'content-type': 'application/json',
      });
    });
    app.all(`/${name}`, (c) => c.json({ code: 'invalid-argument', message: 'use POST' }, 405, { allow: 'POST' }));
  };
}

/** Acquire and Report. */
export function jsonRoutes(engine: Engine, shedder: Shedder, log: Logger): Routes {
  const app = new Hono<Env>().onError((error, c) => jsonError(c, error, log));
  app.on('POST', ['/acquire', '/report'], noWebPages);
  const serve = jsonService(app, 'weir.v1.LimiterService');
  serve('acquire', LimiterServiceService.acquire, (request, c) => {
    const { outgoing } = c.env;
    shedder.admit();
    return acquire(
      engine,
      {
        request,
        getDeadline: () => Number.POSITIVE_INFINITY,
        on: (_, hangUp) => outgoing.once('close', () => outgoing.writableFinished || hangUp()),
      },
      c.get('caller'),
    );
  });
  serve('report', LimiterServiceService.report, (request, c) => {
    checkBreakerNames(request, engine.view.rules);
    return engine.report(request, c.get('caller'));
  });
  return (root, _clients, _ready, limited) =>
    root.use('/v1/acquire', limited).use('/v1/report', limited).route('/v1', app);
}
