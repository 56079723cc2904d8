import type { FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import type { Weir } from '../api.js';
import type { GateAnswer } from '../gateway/types.js';
import { FASTIFY } from './fastify-messages.js';
import { asError, type Decided, MiddlewareCore, PLAIN_TEXT } from './middleware-core.js';
import type { LimitOptions } from './options.js';

export type { LimitOptions };

declare module 'fastify' {
  interface FastifyRequest extends Decided {}
}

export interface FastifyLimitOptions extends LimitOptions<FastifyRequest, FastifyReply> {
  /** Sends a refusal or gives its payload, as a route's handler does. Its status and headers are already set. */
  onRefused?: ((request: FastifyRequest, reply: FastifyReply, answer: GateAnswer) => unknown) | undefined;
}

/** A Fastify hook, for an app, a plugin or a route: `onRequest`, or `preHandler` to run after authentication. */
export function limit(
  weir: Weir,
  options: FastifyLimitOptions = {},
): (request: FastifyRequest, reply: FastifyReply, done: HookHandlerDoneFunction) => void {
  const core = new MiddlewareCore(weir, FASTIFY, options);
  const { onRefused } = options;
  const refuse = async (answer: GateAnswer, reply: FastifyReply): Promise<void> => {
    const payload = await onRefused!(reply.request, reply.code(answer.status), answer);
    if (payload !== undefined && !reply.sent) reply.send(payload);
  };
  const follow = (answer: GateAnswer, reply: FastifyReply, done: HookHandlerDoneFunction): void => {
    reply.headers(answer.headers);
    if (answer.allowed) done();
    else if (onRefused) refuse(answer, reply).catch((error) => done(asError(error)));
    else reply.code(answer.status).type(PLAIN_TEXT).send(answer.message);
  };
  return (request, reply, done) => {
    const answer = core.decide(request, reply);
    if (!(answer instanceof Promise)) return follow(answer, reply, done);
    answer.then(
      (made) => follow(made, reply, done),
      (error) => done(asError(error)),
    );
  };
}
