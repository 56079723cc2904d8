import type { NextFunction, Request, Response } from 'express';
import type { Weir } from '../api.js';
import type { GateAnswer } from '../gateway/types.js';
import type { Framework } from './inbound.js';
import { asError, type Decided, MiddlewareCore } from './middleware-core.js';
import { follow, NODE } from './node-messages.js';
import type { LimitOptions } from './options.js';

export type { LimitOptions };

declare global {
  namespace Express {
    interface Request extends Decided {}
  }
}

export interface ExpressLimitOptions extends LimitOptions<Request, Response> {
  /** Sends a refusal, whose status and headers are already set. */
  onRefused?: ((request: Request, response: Response, answer: GateAnswer, next: NextFunction) => unknown) | undefined;
}

/** Express middleware, for an app, a router or a route. */
export function limit(
  weir: Weir,
  options: ExpressLimitOptions = {},
): (request: Request, response: Response, next: NextFunction) => void {
  const core = new MiddlewareCore(weir, NODE as Framework<Request, Response>, options);
  const { onRefused } = options;
  const refuse = async (
    answer: GateAnswer,
    request: Request,
    response: Response,
    next: NextFunction,
  ): Promise<void> => {
    try {
      await onRefused!(request, response, answer, next);
    } catch (error) {
      next(asError(error));
    }
  };
  const proceed = (answer: GateAnswer, request: Request, response: Response, next: NextFunction): void => {
    if (!follow(answer, response, onRefused !== undefined)) return;
    if (answer.allowed) next();
    else refuse(answer, request, response, next);
  };
  return (request, response, next) => {
    const answer = core.decide(request, response);
    if (!(answer instanceof Promise)) return proceed(answer, request, response, next);
    answer.then(
      (made) => proceed(made, request, response, next),
      (error) => next(asError(error)),
    );
  };
}
