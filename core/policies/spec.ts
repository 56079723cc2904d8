// Policies as the rules file has them, once checked.
import type { PenaltySpec } from '../limits/penalty.js';

export const KEY_PARTS = ['ip', 'user', 'apiKey', 'endpoint'] as const;
export type KeyPart = (typeof KEY_PARTS)[number];
export const TENANT_PARTS = ['ip', 'user', 'apiKey'] as const satisfies readonly KeyPart[];

/** The prefix of an API key's SHA-256 in hex, which stands for it everywhere. */
export const DIGEST = 'sha256:';
/** The prefix of a user's name in an allow or deny list. */
export const USER = 'user:';
/** A policy's longer keys are replaced by their digest. */
export const MAX_POLICY_KEY_LENGTH = 128;

export type OneOrMore<T> = T | T[];

/** Each field that is given must hold, by any of its values. */
export interface MatchSpec {
  method?: OneOrMore<string>;
  route?: OneOrMore<string>;
  header?: Record<string, OneOrMore<string>>;
  grpc?: OneOrMore<string>;
}

export interface BanSpec extends PenaltySpec {
  after: number;
  within: string;
}

/** Whose share of a limit a request takes. A limit's own comes before its policy's. */
export interface FlowSpec {
  tenant?: OneOrMore<(typeof TENANT_PARTS)[number]>;
  priority?: string;
}

export interface PolicyLimitSpec extends FlowSpec {
  rule: string;
  by?: OneOrMore<KeyPart>;
  match?: MatchSpec;
  status?: number;
  message?: string;
  ban?: BanSpec;
}

export interface PolicySpec extends FlowSpec {
  match?: MatchSpec;
  trustedProxies?: OneOrMore<string>;
  user?: { header: string };
  apiKey?: { header: string };
  allow?: OneOrMore<string>;
  deny?: OneOrMore<string>;
  limits?: PolicyLimitSpec[];
}

/** A policy's limits, each with the tenant and priority that it takes from the policy. */
export function limitsOf({ limits = [], tenant, priority }: PolicySpec): PolicyLimitSpec[] {
  return limits.map((limit) => ({ ...(tenant && { tenant }), ...(priority && { priority }), ...limit }));
}

export function listOf<T>(value: OneOrMore<T> | undefined): T[] {
  if (value === undefined) return [];
  return Array.isArray(value) ? value : [value];
}
