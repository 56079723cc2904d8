import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Framework } from './inbound.js';
import { hand } from './middleware-core.js';
import { whenAnswered, whenOver } from './node-messages.js';

export const FASTIFY: Framework<FastifyRequest, FastifyReply> = {
  method: (request) => request.method,
  path: (request) => request.url,
  header: (request, name) => request.headers[name],
  address: (request) => request.socket.remoteAddress,
  shared: (request) => request.raw,
  hand,
  whenOver: (reply, done) => whenOver(reply.raw, done),
  whenAnswered: (reply, done) => whenAnswered(reply.raw, () => done(reply)),
};
