import { timingSafeEqual } from 'node:crypto';
import { WeirError } from '../../core/error.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { authorize, type Caller, type Role } from './caller.js';
import { digestOf } from './digest.js';
import type { Tokens } from './tokens.js';

export type { Role };

export interface AccessSettings {
  readonly tokens: Readonly<Record<Role, readonly string[]>>;
  /** The access file. With one, no role is open, or a team could leave its token out. */
  readonly file?: string | undefined;
  /** A verified certificate makes a caller a client. */
  readonly mutual: boolean;
  /** A role that has no credentials is open to anyone. */
  readonly open: boolean;
  /** Not the admin role, though: with no token for it, nobody has it. */
  readonly adminClosed?: boolean;
}

/** What a connection and its request show of who is calling. */
export interface Proof {
  readonly address: string;
  readonly authorization: string | undefined;
  readonly certified: boolean;
}

/** This many refusals in so long are a caller that keeps trying, and not one mistyped command. */
const MANY_REFUSALS = 5;
const REFUSALS_MS = 60_000;

const TOKEN_REFUSED: Problem = {
  kind: 'token-refused',
  text: 'Callers keep coming with a wrong token or none, so their limits follow onFailure. Give them a token that the nodes take.',
};

/** Decides who may do what, for gRPC and HTTP alike. */
export class Access implements ProblemSource {
  /** Calls that came with a wrong token, or with none where a client needs one. */
  refused = 0;
  /** The times of the last few, oldest first. */
  private readonly refusedAt: number[] = [];
  private readonly digests: Record<Role, Buffer[]>;
  private readonly anyone: Record<Role, boolean>;

  constructor(
    private readonly settings: AccessSettings,
    private readonly limited?: Tokens,
  ) {
    const { tokens, mutual, open } = settings;
    this.digests = { client: tokens.client.map(digestOf), admin: tokens.admin.map(digestOf) };
    const client = open && tokens.client.length === 0 && !mutual && !limited;
    this.anyone = { client, admin: client && tokens.admin.length === 0 && !settings.adminClosed };
  }

  get problems(): readonly Problem[] {
    const recent = this.refusedAt.filter((at) => performance.now() - at < REFUSALS_MS);
    return recent.length < MANY_REFUSALS ? [] : [TOKEN_REFUSED];
  }

  /** No credentials are needed for this role. */
  isOpen(role: Role): boolean {
    return this.anyone[role];
  }

  /** Who is calling. Throws unless they have the role. A limited token has none. */
  admit(role: Role, proof: Proof): Caller {
    const caller = this.admitLimited(role, proof);
    if (caller.grant)
      throw caller.grant.refusal(`use this; it needs ${role === 'admin' ? 'an admin' : 'a client'} token`);
    return caller;
  }

  /** As `admit`, but a limited token passes too. For an API that holds each request to the caller's grant. */
  admitLimited(role: Role, proof: Proof): Caller {
    const caller = this.identify(role, proof);
    if (!caller.grant) authorize(caller, role);
    return caller;
  }

  private identify(role: Role, { authorization, certified, address }: Proof): Caller {
    if (this.anyone[role]) return { name: 'anonymous', role, address };
    const { mutual, tokens } = this.settings;
    if (mutual && !certified) throw new WeirError('unauthenticated', 'this node needs a client certificate');
    const token = /^bearer +(\S+) *$/i.exec(authorization ?? '')?.[1];
    const given = token === undefined ? undefined : digestOf(token);
    const place = (of: Role): number => this.digests[of].findIndex((each) => given && timingSafeEqual(each, given)) + 1;
    const admin = place('admin');
    if (admin > 0) return { name: `admin token ${admin}`, role: 'admin', address };
    const client = (mutual && tokens.client.length === 0 && !this.limited) || place('client') > 0;
    if (client) return { name: 'client', role: 'client', address };
    const limited = given && this.limited?.callerOf(given, address);
    if (limited) return limited;
    // The dashboard asks without a token to learn that it needs one.
    if (given || role === 'client') {
      this.refused++;
      if (this.refusedAt.push(performance.now()) > MANY_REFUSALS) this.refusedAt.shift();
    }
    throw new WeirError('unauthenticated', given ? 'the token is not valid' : 'this node needs a bearer token');
  }
}
