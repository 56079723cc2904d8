import type { NextFunction, Request, Response } from 'express';
import type { Weir } from '../weir.js';
import { MiddlewareCore } from './middleware-core.js';
import { follow, NODE } from './node-messages.js';
import type { LimitOptions } from './options.js';

export type { LimitOptions };

/** Express middleware, for an app, a router or a route. */
export function limit(
  weir: Weir,
  options: LimitOptions<Request> = {},
): (request: Request, response: Response, next: NextFunction) => void {
  const core = new MiddlewareCore<Request, Response>(weir, NODE, options);
  return (request, response, next) => {
    const answer = core.decide(request, response);
    if (answer instanceof Promise) answer.then((made) => follow(made, response) && next(), next);
    else if (follow(answer, response)) next();
  };
}
