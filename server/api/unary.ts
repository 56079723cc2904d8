import { type handleUnaryCall, type ServerUnaryCall, status } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import { type ErrorCode, WeirError } from '../../core/error.js';

const STATUS: Partial<Record<ErrorCode, status>> = {
  'invalid-argument': status.INVALID_ARGUMENT,
  'invalid-rules': status.INVALID_ARGUMENT,
  'unknown-rule': status.NOT_FOUND,
  unavailable: status.UNAVAILABLE,
  closed: status.UNAVAILABLE,
};

/** What a caller may be told of an error. Anything but a WeirError is a bug, and goes to the log alone. */
export function publicError(error: unknown, log: Logger): WeirError {
  if (error instanceof WeirError) return error;
  log.error({ err: error }, 'a request failed');
  return new WeirError('unavailable', 'the node failed to handle this request; see its log');
}

export function unary<Request, Response>(
  log: Logger,
  handle: (request: Request, call: ServerUnaryCall<Request, Response>) => Promise<Response>,
): handleUnaryCall<Request, Response> {
  return (call, callback) => {
    handle(call.request, call).then(
      (response) => callback(null, response),
      (error) => {
        if (call.cancelled) return;
        const { code, message } = publicError(error, log);
        callback({ code: STATUS[code] ?? status.INTERNAL, details: message });
      },
    );
  };
}
