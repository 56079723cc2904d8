/** An admin may do all that a client may. Nodes call each other as admins. */
export type Role = 'client' | 'admin';

/** Who a request comes from. Every API makes one, and gives it to the engine with the request. */
export interface Caller {
  /** Safe to log, such as `admin token 2`. */
  readonly name: string;
  readonly role: Role;
  /** The far end of its connection. */
  readonly address: string;
}
