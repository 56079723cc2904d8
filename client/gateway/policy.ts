import { MAX_KEY_LENGTH } from '../../core/input.js';
import { Match } from '../../core/policies/match.js';
import { DIGEST, type KeyPart, limitsOf, listOf, type PolicySpec, USER } from '../../core/policies/spec.js';
import type { Check } from '../limits/check.js';
import type { Refusal } from '../telemetry/refusal.js';
import { FORBIDDEN, type Wording, wordingOf } from './answer.js';
import type { Bans } from './bans.js';
import { type ClientAddress, ClientAddresses, UNKNOWN } from './client-addresses.js';
import { digest, joinKey, shortKey } from './keys.js';
import type { RequestView } from './request-view.js';

/** A check, and what follows if it refuses. */
export interface PolicyCheck extends Check {
  readonly wording?: Wording;
  /** A refusal counts towards a ban. */
  readonly bannable?: boolean;
}

/** A request that is turned away before any limit is asked. */
export interface Blocked {
  readonly refusal: Refusal;
  readonly wording: Wording;
}

interface PolicyLimit {
  readonly rule: string;
  readonly by: readonly KeyPart[];
  readonly tenant: readonly KeyPart[];
  readonly priority: string | undefined;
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

/** The entry of the list that names the sender's user or API key. */
function entryFor(list: ReadonlySet<string>, { user, apiKey }: Sender): string | undefined {
  if (list.size === 0) return undefined;
  if (user !== undefined && list.has(USER + user)) return USER + user;
  return apiKey !== undefined && list.has(apiKey) ? apiKey : undefined;
}

function blocked(rule: string, key: string, wording: Wording, bannedMs?: number): Blocked {
  return {
    refusal: { allowed: false, rule, key, reason: bannedMs ? 'banned' : 'denied', retryAfterMs: bannedMs },
    wording,
  };
}

/** Stands for the lowest priority, whatever its name. Unlike no priority at all, it outweighs a policy that names one. */
export const LOWEST = '';

/** Of two priorities that policies give one request. `names` has the highest first. */
export function lower(a: string | undefined, b: string | undefined, names: readonly string[]): string | undefined {
  if (a === undefined || b === undefined) return a ?? b;
  if (a === LOWEST || b === LOWEST) return LOWEST;
  return names.indexOf(a) > names.indexOf(b) ? a : b;
}

/** A rule's priorities for one key, the highest first. */
export type PrioritiesOf = (rule: string, key: string) => readonly string[];

/** Turns a request into checks. */
export class Policy {
  private readonly match: Match | undefined;
  private readonly limits: readonly PolicyLimit[];
  private readonly addresses: ClientAddresses;
  private readonly allow: ReadonlySet<string>;
  private readonly deny: ReadonlySet<string>;
  private readonly reads: Readonly<Record<'ip' | 'user' | 'apiKey', boolean>>;

  constructor(
    private readonly name: string,
    private readonly spec: PolicySpec,
    private readonly prioritiesOf: PrioritiesOf,
  ) {
    this.match = spec.match && new Match(spec.match);
    this.limits = limitsOf(spec).map(({ rule, by, tenant, priority, match, status, message, ban }) => ({
      rule,
      by: listOf(by),
      tenant: listOf(tenant),
      priority,
      match: match && new Match(match),
      wording: wordingOf(status, message),
      banWording: ban && wordingOf(status, ban.message ?? message),
    }));
    this.addresses = new ClientAddresses(spec);
    this.allow = new Set(listOf(spec.allow));
    this.deny = new Set(listOf(spec.deny));
    const keyedBy = (part: KeyPart): boolean =>
      this.limits.some(({ by, tenant }) => by.includes(part) || tenant.includes(part));
    const lists = (lead: string): boolean => [...this.allow, ...this.deny].some((entry) => entry.startsWith(lead));
    this.reads = {
      ip: keyedBy('ip') || this.addresses.listed,
      user: keyedBy('user') || lists(USER),
      apiKey: keyedBy('apiKey') || lists(DIGEST),
    };
  }

  /** Adds the request's checks, or returns a refusal if its sender is denied or banned. */
  collect(view: RequestView, checks: PolicyCheck[], bans: Bans): Blocked | undefined {
    if (this.match && !this.match.holds(view)) return undefined;
    const sender = this.senderOf(view);
    const { address } = sender;
    const denied = address.denied ? address.key : entryFor(this.deny, sender);
    if (denied !== undefined) return blocked(this.name, denied.slice(0, MAX_KEY_LENGTH), FORBIDDEN);
    if (address.allowed || entryFor(this.allow, sender) !== undefined) {
      view.request.onListed?.('allowed', this.name, '');
      return undefined;
    }
    for (const limit of this.limits) {
      const { rule, wording, banWording } = limit;
      const applies = limit.match === undefined || limit.match.holds(view);
      // A ban covers all that the policy matches. It would shut out everyone behind a proxy.
      const bannable =
        banWording !== undefined && !((address.trusted || address === UNKNOWN) && limit.by.includes('ip'));
      const key = applies || bannable ? this.keyOf(limit.by, limit, view, sender) : undefined;
      if (key === undefined) continue;
      const bannedMs = bannable ? bans.leftMs(rule, key) : 0;
      if (bannedMs > 0) return blocked(rule, key, banWording!, bannedMs);
      if (!applies) continue;
      const tenant = limit.tenant.length === 0 ? undefined : this.keyOf(limit.tenant, limit, view, sender);
      const priority = limit.priority && this.unlessInDoubt(limit.priority, limit, view);
      const same = checks.find((check) => check.rule === rule && check.key === key);
      if (same === undefined) {
        checks.push({ rule, key, tenant, priority, wording, bannable });
      } else {
        same.tenant ??= tenant;
        if (priority !== undefined) same.priority = lower(same.priority, priority, this.prioritiesOf(rule, key));
      }
    }
    return undefined;
  }

  /** For system protection: the lowest that the matching limits name, or else the policy's own. */
  priorityOf(view: RequestView, names: readonly string[]): string | undefined {
    const { limits = [], priority } = this.spec;
    if (this.match && !this.match.holds(view)) return undefined;
    let found: string | undefined;
    for (const [i, limit] of this.limits.entries()) {
      const own = limits[i]!.priority;
      if (own === undefined || (limit.match && !limit.match.holds(view))) continue;
      found = lower(found, this.unlessInDoubt(own, limit, view), names);
    }
    return found ?? (priority && this.unlessInDoubt(priority, undefined, view));
  }

  /** `/checkout/../export` matches the route `/checkout/*`, and must not gain its priority. */
  private unlessInDoubt(priority: string, limit: PolicyLimit | undefined, view: RequestView): string {
    return this.match?.inDoubt(view) || limit?.match?.inDoubt(view) ? LOWEST : priority;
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
  private keyOf(by: readonly KeyPart[], limit: PolicyLimit, view: RequestView, sender: Sender): string | undefined {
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
