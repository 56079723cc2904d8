import { type handleUnaryCall, type Metadata, type ServerUnaryCall, type StatusObject, status } from '@grpc/grpc-js';
import type { Logger } from 'pino';
import type { ErrorCode } from '../../core/error.js';
import type { Access, Role } from '../access/access.js';
import type { Caller } from '../access/caller.js';
import { withinGrant } from '../access/methods.js';
import { publicError } from '../support/public-error.js';

const STATUS: Partial<Record<ErrorCode, status>> = {
  'invalid-argument': status.INVALID_ARGUMENT,
  'invalid-rules': status.INVALID_ARGUMENT,
  'unknown-rule': status.NOT_FOUND,
  unavailable: status.UNAVAILABLE,
  unauthenticated: status.UNAUTHENTICATED,
  'permission-denied': status.PERMISSION_DENIED,
  conflict: status.ABORTED,
  'not-stored': status.FAILED_PRECONDITION,
  overloaded: status.RESOURCE_EXHAUSTED,
  closed: status.UNAVAILABLE,
};

export function statusOf(error: unknown, log: Logger): Pick<StatusObject, 'code' | 'details'> {
  const { code, message } = publicError(error, log);
  // grpc-js throws on half a surrogate pair, which would end the process.
  return { code: STATUS[code] ?? status.INTERNAL, details: Buffer.from(message).toString() };
}

/** Wraps a service's handlers: they run only for callers with its role or within a grant, and errors become statuses. */
export class AuthInterceptor {
  constructor(
    private readonly access: Access,
    private readonly role: Role,
    readonly log: Logger,
  ) {}

  /** Who is calling. Throws unless they have the role, or a limited token, whose requests must then be checked. */
  admit(call: { metadata: Metadata; getPeer(): string }): Caller {
    return this.identify(call.getPeer(), call.metadata.get('authorization')[0]?.toString());
  }

  /** As `admit`, for a call that grpc-js has not read. */
  identify(address: string, authorization: string | undefined): Caller {
    // Under mutual TLS, no connection gets this far without a certificate.
    return this.access.admitLimited(this.role, { address, authorization, certified: true });
  }

  unary<Request, Response>(
    handle: (
      request: Request,
      call: ServerUnaryCall<Request, Response>,
      caller: Caller,
    ) => Promise<Response> | Response,
  ): handleUnaryCall<Request, Response> {
    return async (call, callback) => {
      try {
        const caller = this.admit(call);
        callback(
          null,
          await withinGrant(caller, call.getPath(), call.request, () => handle(call.request, call, caller)),
        );
      } catch (error) {
        if (!call.cancelled) callback(statusOf(error, this.log));
      }
    };
  }
}
