import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { GateAnswer } from '../gateway/types.js';
import type { Framework } from './inbound.js';
import { hand, PLAIN_TEXT } from './middleware-core.js';

const pipelined = new WeakMap<Socket, Set<() => void>>();

function waitingOn(socket: Socket): Set<() => void> {
  const waiting = new Set<() => void>();
  pipelined.set(socket, waiting);
  socket.once('close', () => {
    for (const end of waiting) end();
  });
  return waiting;
}

export function whenOver(response: ServerResponse, done: () => void): void {
  const { socket } = response.req;
  if (socket.destroyed || response.writableEnded) {
    done();
    return;
  }
  // A response that is queued behind another on its connection hears nothing when that closes.
  const waiting = response.socket === null ? (pipelined.get(socket) ?? waitingOn(socket)) : undefined;
  const end = (): void => {
    waiting?.delete(end);
    response.off('close', end);
    done();
  };
  waiting?.add(end);
  response.on('close', end);
}

export function whenAnswered(response: ServerResponse, done: (response: ServerResponse) => void): void {
  // An answer that has begun already, such as a timeout's, is not the handler's.
  if (!response.headersSent) whenOver(response, () => response.writableEnded && done(response));
}

export const NODE: Framework<IncomingMessage & { originalUrl?: string }, ServerResponse> = {
  method: (request) => request.method!,
  // A mounted router sees only the rest of the path in `url`.
  path: (request) => request.originalUrl ?? request.url!,
  header: (request, name) => request.headers[name],
  address: (request) => request.socket.remoteAddress,
  shared: (request) => request,
  hand,
  whenOver,
  whenAnswered,
};

/**
 * Sets the answer's headers, and sends it if it is a refusal, unless the application `refuses` in its own way.
 * True if the application is to go on.
 */
export function follow(answer: GateAnswer, response: ServerResponse, refuses: boolean): boolean {
  // Something else, such as a timeout, has answered meanwhile.
  if (response.headersSent) {
    if (!answer.allowed) response.end();
    return answer.allowed;
  }
  const { headers } = answer;
  for (const name in headers) response.setHeader(name, headers[name]!);
  if (answer.allowed) return true;
  response.statusCode = answer.status;
  if (refuses) return true;
  response.setHeader('content-type', PLAIN_TEXT);
  response.end(answer.message);
  return false;
}
