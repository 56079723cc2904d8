import type { Logger } from 'pino';

/** gRPC metadata in which a caller may name its user. */
export const USER_HEADER = 'weir-user-bin';
/** The message of each audit line. */
export const AUDIT = 'audit';
const MAX_USER_LENGTH = 64;

export interface AdminCaller {
  /** As in `Caller`. */
  readonly name: string;
  readonly address: string;
  /** The caller's own word, which nothing checks. */
  readonly user?: string | undefined;
}

export function describeCaller({ name, address, user }: AdminCaller): string {
  return user ? `${user.slice(0, MAX_USER_LENGTH)} (${name}, ${address})` : `${name} (${address})`;
}

/** Logs one change. `what` names its subject, with its `before` and `after`. */
export function audit(log: Logger, { name, address, user }: AdminCaller, action: string, what: object): void {
  log.info({ action, caller: name, peer: address, user: user?.slice(0, MAX_USER_LENGTH) || undefined, ...what }, AUDIT);
}

export type Auditor = (action: string, what: object) => void;
