import { createHash, timingSafeEqual } from 'node:crypto';
import { WeirError } from '../../core/error.js';

/** An admin may do all that a client may. Nodes call each other as admins. */
export type Role = 'client' | 'admin';

export interface AccessSettings {
  readonly tokens: Readonly<Record<Role, readonly string[]>>;
  /** A verified certificate makes a caller a client. */
  readonly mutual: boolean;
  /** A role that has no credentials is open to anyone. */
  readonly open: boolean;
}

/** Who is calling, as far as the connection and the request show. */
export interface Caller {
  readonly authorization: string | undefined;
  readonly certified: boolean;
}

function digest(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}

/** Decides who may do what, for gRPC and HTTP alike. */
export class Access {
  private readonly digests: Record<Role, Buffer[]>;
  private readonly anyone: Record<Role, boolean>;

  constructor(private readonly settings: AccessSettings) {
    const { tokens, mutual, open } = settings;
    this.digests = { client: tokens.client.map(digest), admin: tokens.admin.map(digest) };
    const client = open && tokens.client.length === 0 && !mutual;
    this.anyone = { client, admin: client && tokens.admin.length === 0 };
  }

  /** No credentials are needed for this role. */
  isOpen(role: Role): boolean {
    return this.anyone[role];
  }

  /** Throws unless the caller has the role. Returns a name for it that is safe to log. */
  check(role: Role, { authorization, certified }: Caller): string {
    if (this.anyone[role]) return 'anonymous';
    const { mutual, tokens } = this.settings;
    if (mutual && !certified) throw new WeirError('unauthenticated', 'this node needs a client certificate');
    const token = /^bearer +(\S+) *$/i.exec(authorization ?? '')?.[1];
    const given = token === undefined ? undefined : digest(token);
    const place = (of: Role): number => this.digests[of].findIndex((each) => given && timingSafeEqual(each, given)) + 1;
    const admin = place('admin');
    if (admin > 0) return `admin token ${admin}`;
    const client = (mutual && tokens.client.length === 0) || place('client') > 0;
    if (client && role === 'client') return 'client';
    if (client) throw new WeirError('permission-denied', 'this needs an admin token');
    throw new WeirError('unauthenticated', given ? 'the token is not valid' : 'this node needs a bearer token');
  }
}
