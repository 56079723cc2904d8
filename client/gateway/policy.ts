import { Match } from '../../core/policies/match.js';
import { DIGEST, type KeyPart, listOf, type PolicySpec, USER } from '../../core/policies/spec.js';
import type { Check } from '../limits/check.js';
import { FORBIDDEN, refuse, type Wording, wordingOf } from './answer.js';
import type { Bans } from './bans.js';
import { type ClientAddress, ClientAddresses, UNKNOWN } from './client-addresses.js';
import { digest, joinKey, shortKey } from './keys.js';
import type { RequestView } from './request-view.js';
import type { GateAnswer } from './types.js';

/** A check, and what follows if it refuses. */
export interface PolicyCheck extends Check {
  readonly wording?: Wording;
  /** A refusal counts towards a ban. */
  readonly bannable?: boolean;
}

interface PolicyLimit {
  readonly rule: string;
  readonly by: readonly KeyPart[];
  readonly match: Match | undefined;
  readonly wording: Wording;
  /** Undefined if the limit bans nobody. */
  readonly banWording: Wording | undefined;
}

/** Who sent a request, as far as a policy needs to know. */
interface Sender {
  readonly address: ClientAddress;
  readonly user: string | undefined;
  /** Its digest. */
  readonly apiKey: string | undefined;
}

function isListed(list: ReadonlySet<string>, { user, apiKey }: Sender): boolean {
  return list.size > 0 && ((user !== undefined && list.has(USER + user)) || (apiKey !== undefined && list.has(apiKey)));
}

/** Turns a request into checks. */
export class Policy {
  private readonly match: Match | undefined;
  private readonly limits: readonly PolicyLimit[];
  private readonly addresses: ClientAddresses;
  private readonly allow: ReadonlySet<string>;
  private readonly deny: ReadonlySet<string>;
  private readonly reads: Readonly<Record<'ip' | 'user' | 'apiKey', boolean>>;

  constructor(private readonly spec: PolicySpec) {
    this.match = spec.match && new Match(spec.match);
    this.limits = (spec.limits ?? []).map(({ rule, by, match, status, message, ban }) => ({
      rule,
      by: listOf(by),
      match: match && new Match(match),
      wording: wordingOf(status, message),
      banWording: ban && wordingOf(status, ban.message ?? message),
    }));
    this.addresses = new ClientAddresses(spec);
    this.allow = new Set(listOf(spec.allow));
    this.deny = new Set(listOf(spec.deny));
    const keyedBy = (part: KeyPart): boolean => this.limits.some(({ by }) => by.includes(part));
    const lists = (lead: string): boolean => [...this.allow, ...this.deny].some((entry) => entry.startsWith(lead));
    this.reads = {
      ip: keyedBy('ip') || this.addresses.listed,
      user: keyedBy('user') || lists(USER),
      apiKey: keyedBy('apiKey') || lists(DIGEST),
    };
  }

  /** Adds the request's checks, or returns a refusal if its sender is denied or banned. */
  collect(view: RequestView, checks: PolicyCheck[], bans: Bans): GateAnswer | undefined {
    if (this.match && !this.match.holds(view)) return undefined;
    const sender = this.senderOf(view);
    const { address } = sender;
    if (address.denied || isListed(this.deny, sender)) return refuse(FORBIDDEN, undefined);
    if (address.allowed || isListed(this.allow, sender)) return undefined;
    for (const limit of this.limits) {
      const { rule, wording, banWording } = limit;
      const applies = limit.match === undefined || limit.match.holds(view);
      // A ban covers all that the policy matches. It would shut out everyone behind a proxy.
      const bannable =
        banWording !== undefined && !((address.trusted || address === UNKNOWN) && limit.by.includes('ip'));
      const key = applies || bannable ? this.keyOf(limit, view, sender) : undefined;
      if (key === undefined) continue;
      const bannedMs = bannable ? bans.leftMs(rule, key) : 0;
      if (bannedMs > 0) return refuse(banWording!, bannedMs);
      if (applies && !checks.some((check) => check.rule === rule && check.key === key)) {
        checks.push({ rule, key, wording, bannable });
      }
    }
    return undefined;
  }

  private senderOf(view: RequestView): Sender {
    const { reads } = this;
    return {
      address: reads.ip ? this.addresses.of(view) : UNKNOWN,
      user: reads.user ? this.userOf(view) : undefined,
      apiKey: reads.apiKey ? this.apiKeyOf(view) : undefined,
    };
  }

  private userOf(view: RequestView): string | undefined {
    const { user } = this.spec;
    return `${view.request.user ?? (user && view.header(user.header)) ?? ''}` || undefined;
  }

  private apiKeyOf(view: RequestView): string | undefined {
    const key = view.request.apiKey ?? view.header(this.spec.apiKey?.header ?? 'x-api-key')?.replace(/^bearer\s+/i, '');
    return key ? digest(key) : undefined;
  }

  /** Undefined if the request lacks a part, as an anonymous one lacks a user. */
  private keyOf(limit: PolicyLimit, view: RequestView, sender: Sender): string | undefined {
    const { by } = limit;
    if (by.length <= 1) return by.length === 0 ? '' : this.partOf(by[0]!, limit, view, sender);
    const parts = by.map((part) => this.partOf(part, limit, view, sender));
    return parts.every((part) => part !== undefined) ? joinKey(parts) : undefined;
  }

  private partOf(part: KeyPart, { match }: PolicyLimit, view: RequestView, sender: Sender): string | undefined {
    if (part === 'ip') return sender.address.key;
    if (part === 'apiKey') return sender.apiKey;
    if (part === 'user') return sender.user && shortKey(sender.user);
    const path = match?.endpointOf(view) ?? this.match?.endpointOf(view) ?? `/${view.path.readings[0]!.join('/')}`;
    return shortKey(`${view.method === 'HEAD' ? 'GET' : view.method} ${path}`);
  }
}
