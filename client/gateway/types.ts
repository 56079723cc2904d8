import type { Decision } from '../../core/limits/decision.js';
import type { Limit } from '../../core/limits/limit.js';
import type { Check } from '../limits/check.js';

/** An inbound request. A field is read only if a policy needs it, so it may be a getter. */
export interface GateRequest {
  readonly method: string;
  /** As it was sent, with any query. For gRPC, `/package.Service/Method`. */
  readonly path: string;
  /** `name` is in lower case. */
  header(name: string): string | readonly string[] | null | undefined;
  /** The socket's peer, with or without a port. Never an address taken from a header. */
  readonly address: string | undefined;
  /** These come before the headers that a policy names. */
  readonly user?: string | number | null | undefined;
  readonly apiKey?: string | null | undefined;
  /** These come before what a policy gives. Never take a priority from what a visitor can write. */
  readonly tenant?: string | null | undefined;
  readonly priority?: string | null | undefined;
  readonly grpc?: boolean | undefined;
  /**
   * Called if the request took permits of a concurrency rule, which are then held until you call `release`.
   * Without it they are not renewed, as with `acquire`.
   */
  readonly onEnd?: ((release: () => void) => void) | undefined;
  /** Called if the request is admitted. Calling `refund` gives back what its rate limits were charged. */
  readonly onCharged?: ((refund: () => void) => void) | undefined;
  /** Called if the sender is on a policy's `allow` or `deny` list, with the policy's name, or is banned, with the rule's. */
  readonly onListed?: ((list: 'allowed' | 'denied' | 'banned', name: string, key: string) => void) | undefined;
}

/** `ietf` is RateLimit and RateLimit-Policy, and `legacy` is X-RateLimit-*. Retry-After is sent with all. */
export type HeaderStyle = 'ietf' | 'legacy' | 'both' | 'none';

export interface GateOptions {
  /** Of these, the ones that match apply. By default, of all policies. */
  policy?: string | readonly string[] | undefined;
  /** Decided in place of the policies. */
  checks?: readonly Check[] | undefined;
  /** Default `ietf`. */
  headers?: HeaderStyle | undefined;
}

/** The check that an answer's headers tell of. */
export interface Quota {
  readonly check: Decision;
  readonly limit: Limit;
  readonly style: HeaderStyle;
  /** In Unix ms, for the legacy headers. 0 in the `ietf` style, which tells no date. */
  readonly madeAt: number;
}

export interface GateAnswer {
  readonly allowed: boolean;
  /** 200 if allowed. */
  readonly status: number;
  /** The body of a refusal, as plain text. */
  readonly message: string;
  /** 0 if allowed; undefined if waiting cannot help. */
  readonly retryAfterMs: number | undefined;
  /** For the response, allowed or not. The names are in lower case. */
  readonly headers: Readonly<Record<string, string>>;
  /** Undefined if no limit was asked: none applied, or the caller is listed or banned. */
  readonly decision: Decision | undefined;
  /** For adapters, which compare the limiters on one route. */
  readonly quota?: Quota | undefined;
}
