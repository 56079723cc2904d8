import type { FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import type { GateAnswer } from '../gateway/types.js';
import type { Weir } from '../weir.js';
import { type Framework, MiddlewareCore, PLAIN_TEXT } from './middleware-core.js';
import { whenOver } from './node-messages.js';
import type { LimitOptions } from './options.js';

export type { LimitOptions };

const FASTIFY: Framework<FastifyRequest, FastifyReply> = {
  method: (request) => request.method,
  path: (request) => request.url,
  header: (request, name) => request.headers[name],
  address: (request) => request.socket.remoteAddress,
  shared: (request) => request.raw,
  whenOver: (reply, done) => whenOver(reply.raw, done),
};

function follow(answer: GateAnswer, reply: FastifyReply, done: HookHandlerDoneFunction): void {
  reply.headers(answer.headers);
  if (answer.allowed) done();
  else reply.code(answer.status).type(PLAIN_TEXT).send(answer.message);
}

/** A Fastify hook, for an app, a plugin or a route: `onRequest`, or `preHandler` to run after authentication. */
export function limit(
  weir: Weir,
  options: LimitOptions<FastifyRequest> = {},
): (request: FastifyRequest, reply: FastifyReply, done: HookHandlerDoneFunction) => void {
  const core = new MiddlewareCore(weir, FASTIFY, options);
  return (request, reply, done) => {
    const answer = core.decide(request, reply);
    if (answer instanceof Promise) answer.then((made) => follow(made, reply, done), done);
    else follow(answer, reply, done);
  };
}
