import type { Decision } from '../../core/decision.js';
import type { Limit } from '../../core/limit.js';
import type { GateAnswer, HeaderStyle } from './types.js';

/** How a refusal is worded. */
export interface Wording {
  readonly status: number;
  readonly message: string;
}

export const FORBIDDEN: Wording = { status: 403, message: 'Forbidden' };
export const TOO_MANY: Wording = { status: 429, message: 'Too Many Requests' };
export const UNAVAILABLE: Wording = { status: 503, message: 'Service Unavailable' };

export const UNLIMITED: GateAnswer = Object.freeze({
  allowed: true,
  status: 200,
  message: '',
  retryAfterMs: 0,
  headers: Object.freeze({}),
  decision: undefined,
});

/** The parts of a limit's headers that never change. */
interface Quota {
  readonly policy: string;
  readonly lead: string;
}

const quotas = new WeakMap<Limit, Quota>();

const seconds = (ms: number): number => Math.ceil(ms / 1000);

export function wordingOf(status: number = 429, message?: string): Wording {
  const usual = [FORBIDDEN, UNAVAILABLE].find((each) => each.status === status) ?? TOO_MANY;
  return { status, message: message ?? usual.message };
}

function quotaOf(limit: Limit): Quota {
  // A window is in whole seconds, so 5 per 250 ms is told as 20 a second.
  const window = seconds(limit.perMs);
  const count = Math.floor(limit.limit * ((window * 1000) / limit.perMs));
  const quota = { policy: `"${limit.rule}";q=${count};w=${window}`, lead: `"${limit.rule}";r=` };
  quotas.set(limit, quota);
  return quota;
}

/** Tells of one check. On a refusal, the reset is the time to retry. */
export function quotaHeaders(check: Decision, limit: Limit, style: HeaderStyle): Record<string, string> {
  if (style === 'none') return {};
  const remaining = Math.floor(check.remaining);
  const resetMs = check.allowed ? check.resetMs : check.retryAfterMs;
  const { policy, lead } = quotas.get(limit) ?? quotaOf(limit);
  const state = resetMs === undefined ? lead + remaining : `${lead}${remaining};t=${seconds(resetMs)}`;
  const headers: Record<string, string> = style === 'legacy' ? {} : { ratelimit: state, 'ratelimit-policy': policy };
  if (style === 'ietf') return headers;
  headers['x-ratelimit-limit'] = `${limit.limit}`;
  headers['x-ratelimit-remaining'] = `${remaining}`;
  if (resetMs !== undefined) headers['x-ratelimit-reset'] = `${seconds(Date.now() + resetMs)}`;
  return headers;
}

export function admit(headers: Record<string, string>, decision: Decision): GateAnswer {
  return { allowed: true, status: 200, message: '', retryAfterMs: 0, headers, decision };
}

export function refuse(
  { status, message }: Wording,
  retryAfterMs: number | undefined,
  headers: Record<string, string> = {},
  decision?: Decision,
): GateAnswer {
  if (retryAfterMs !== undefined) headers['retry-after'] = `${seconds(retryAfterMs)}`;
  return { allowed: false, status, message, retryAfterMs, headers, decision };
}
