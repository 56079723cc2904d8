import type { Decision } from '../../core/limits/decision.js';
import type { Limit } from '../../core/limits/limit.js';
import type { GateAnswer, Quota } from './types.js';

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
interface FixedParts {
  readonly count: number;
  readonly policy: string;
  readonly lead: string;
}

const fixedParts = new WeakMap<Limit, FixedParts>();

const seconds = (ms: number): number => Math.ceil(ms / 1000);

export function wordingOf(status: number = 429, message?: string): Wording {
  const usual = [FORBIDDEN, UNAVAILABLE].find((each) => each.status === status) ?? TOO_MANY;
  return { status, message: message ?? usual.message };
}

function fixedPartsOf(limit: Limit): FixedParts {
  // A window is in whole seconds, so 5 per 250 ms is told as 20 a second.
  const window = seconds(limit.perMs);
  const count = Math.floor(limit.limit * ((window * 1000) / limit.perMs));
  const parts = { count, policy: `"${limit.rule}";q=${count};w=${window}`, lead: `"${limit.rule}";r=` };
  fixedParts.set(limit, parts);
  return parts;
}

/** Tells of one check. On a refusal, the reset is the time to retry. */
function quotaHeaders({ check, limit, style, madeAt }: Quota): Record<string, string> {
  const resetMs = check.allowed ? check.resetMs : check.retryAfterMs;
  const { count, policy, lead } = fixedParts.get(limit) ?? fixedPartsOf(limit);
  // A bucket's burst may be more than its limit.
  const remaining = Math.min(count, Math.floor(check.remaining));
  const state = resetMs === undefined ? lead + remaining : `${lead}${remaining};t=${seconds(resetMs)}`;
  const headers: Record<string, string> = style === 'legacy' ? {} : { ratelimit: state, 'ratelimit-policy': policy };
  if (style === 'ietf') return headers;
  headers['x-ratelimit-limit'] = `${limit.limit}`;
  headers['x-ratelimit-remaining'] = `${Math.min(limit.limit, remaining)}`;
  if (resetMs !== undefined) headers['x-ratelimit-reset'] = `${seconds(madeAt + resetMs)}`;
  return headers;
}

export function admit(decision: Decision | undefined, quota: Quota | undefined): GateAnswer {
  const headers = quota ? quotaHeaders(quota) : {};
  return { allowed: true, status: 200, message: '', retryAfterMs: 0, headers, decision, quota };
}

export function refuse(
  { status, message }: Wording,
  retryAfterMs: number | undefined,
  decision?: Decision,
  quota?: Quota,
): GateAnswer {
  const headers = quota ? quotaHeaders(quota) : {};
  if (retryAfterMs !== undefined) headers['retry-after'] = `${seconds(retryAfterMs)}`;
  return { allowed: false, status, message, retryAfterMs, headers, decision, quota };
}

/** Whether `check` leaves a caller less than `other` does, or as little for longer. */
export function isTighter(check: Decision, other: Decision): boolean {
  const less = Math.floor(other.remaining) - Math.floor(check.remaining);
  return less === 0 ? check.resetMs > other.resetMs : less > 0;
}

/** A later limiter's answer, telling of the tighter of the two in the header styles of both. */
export function withEarlier(answer: GateAnswer, own: Quota, earlier: Quota): GateAnswer {
  const { check, limit } = answer.allowed && isTighter(earlier.check, own.check) ? earlier : own;
  const style = own.style === earlier.style ? own.style : 'both';
  const quota: Quota = { check, limit, style, madeAt: Math.max(own.madeAt, earlier.madeAt) };
  return answer.allowed ? admit(answer.decision, quota) : refuse(answer, answer.retryAfterMs, answer.decision, quota);
}
