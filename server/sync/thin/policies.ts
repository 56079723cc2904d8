// A policy as patterns and lists of inputs, which a client can apply in an outage with no knowledge of routes or addresses.
import { wordingOf } from '../../../client/gateway/answer.js';
import { Match } from '../../../core/policies/match.js';
import {
  DIGEST,
  KEY_PARTS,
  type KeyPart,
  limitsOf,
  listOf,
  type MatchSpec,
  type PolicySpec,
  USER,
} from '../../../core/policies/spec.js';
import type { Condition, PolicySummary } from '../../../proto/gen/weir/v1/summary.js';

function inputsOf(part: KeyPart, { user, apiKey }: PolicySpec): string[] {
  if (part === 'endpoint') return [':method', ':path'];
  if (part === 'apiKey') return [':api-key', (apiKey?.header ?? 'x-api-key').toLowerCase()];
  if (part === 'user') return user ? [':user', user.header.toLowerCase()] : [':user'];
  return [':address'];
}

function trustedRanges({ trustedProxies }: PolicySpec): string[] {
  const withPrefix = (range: string): string =>
    range.includes('/') ? range : `${range}/${range.includes(':') ? 128 : 32}`;
  return listOf(trustedProxies)
    .filter((range) => range !== 'none')
    .map(withPrefix);
}

/** What its `allow` and `deny` lists look at. */
function listedParts({ allow, deny }: PolicySpec): KeyPart[] {
  const partOf = (entry: string): KeyPart =>
    entry.startsWith(USER) ? 'user' : entry.startsWith(DIGEST) ? 'apiKey' : 'ip';
  const parts = new Set([...listOf(allow), ...listOf(deny)].map(partOf));
  return KEY_PARTS.filter((part) => parts.has(part));
}

function conditionsOf(match: MatchSpec | undefined): Condition[] {
  return match ? new Match(match).patterns().map(([input, pattern]) => ({ input, pattern })) : [];
}

export function summarizePolicy(name: string, spec: PolicySpec): PolicySummary {
  return {
    name,
    when: conditionsOf(spec.match),
    headers: headersOf(spec),
    trustedProxies: trustedRanges(spec),
    sender: listedParts(spec).flatMap((part) => inputsOf(part, spec)),
    limits: limitsOf(spec).map(({ rule, by, match, status, message, ban }) => ({
      rule,
      when: conditionsOf(match),
      key: listOf(by).flatMap((part) => inputsOf(part, spec)),
      ...wordingOf(status, message),
      banMessage: ban ? wordingOf(status, ban.message ?? message).message : '',
    })),
  };
}

/** The headers that a policy reads. Others, such as cookies, need not leave the application. */
function headersOf(spec: PolicySpec): string[] {
  const limits = limitsOf(spec);
  const parts = [...listedParts(spec), ...limits.flatMap(({ by, tenant }) => [...listOf(by), ...listOf(tenant)])];
  const matched = [spec, ...limits].flatMap(({ match }) => conditionsOf(match).map(({ input }) => input));
  const hops = parts.includes('ip') && trustedRanges(spec).length > 0 ? ['x-forwarded-for'] : [];
  return [...parts.flatMap((part) => inputsOf(part, spec)), ...matched, ...hops].filter(
    (input) => !input.startsWith(':'),
  );
}
