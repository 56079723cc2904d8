import { WeirError } from '../../core/error.js';
import type { Grant } from './grant.js';

/** An admin may do all that a client may. Nodes call each other as admins. */
export type Role = 'client' | 'admin';

/** Who a request comes from. Every API makes one, and gives it to the engine with the request. */
export interface Caller {
  /** Safe to log, such as `admin token 2`. */
  readonly name: string;
  readonly role: Role;
  /** The far end of its connection. */
  readonly address: string;
  /** Set for a limited token, one of the access file. Its requests must pass `checkRequest`. */
  readonly grant?: Grant;
  /** With `grant`: tells of each change to it, with undefined once it is revoked. Returns a function that stops it. */
  readonly watch?: (changed: (grant: Grant | undefined) => void) => () => void;
}

/** Code in the node's own process, such as the clients of `embed`. */
export const IN_PROCESS: Caller = { name: 'this process', role: 'client', address: 'in-process' };

/** Throws unless the caller may make a request that needs this role. Every request to the engine passes here first. */
export function authorize(caller: Caller, needs: Role): void {
  if (needs === 'admin' && caller.role !== 'admin')
    throw new WeirError('permission-denied', 'this needs an admin token');
}
