// The rules as a thin client has them. See summary.proto.
import { compileBreaker } from '../../../core/breakers/rule.js';
import { type Limit, RENEWALS_PER_EXPIRY } from '../../../core/limits/limit.js';
import type { ProtectionSpec, Rules } from '../../../core/rules/rules.js';
import { parseDuration } from '../../../core/text/duration.js';
import type { BreakerSummary, LimitSummary, Summary } from '../../../proto/gen/weir/v1/summary.js';
import { summarizePolicy } from './policies.js';

const made = new WeakMap<Limit, LimitSummary>();

export function summarizeLimit(limit: Limit): LimitSummary {
  const known = made.get(limit);
  if (known) return known;
  const { rule, capacity, onFailure, shadow, perMs, traits, lockout } = limit;
  const summary: LimitSummary = {
    rule,
    limit: limit.limit,
    capacity,
    onFailure,
    shadow,
    // The time in which an empty bucket fills.
    holdMs: traits.bucket && limit.limit > 0 ? (perMs * capacity) / limit.limit : perMs,
    bucket: traits.bucket,
    // A thin client's lease can only admit or refuse.
    leased: limit.leased && !shadow,
    renewMs: limit.concurrent ? perMs / RENEWALS_PER_EXPIRY : 0,
    lockout: lockout !== undefined,
  };
  made.set(limit, summary);
  return summary;
}

function summarizeBreaker(name: string, spec: ProtectionSpec): BreakerSummary {
  const { openMs, maxOpenMs, rampUpMs, minCalls } = compileBreaker(name, spec);
  const { slowCall = '0s', timeout = '0s', maxWait = '0s', limit = '', concurrency = '' } = spec;
  const byCount = [spec.consecutiveFailures, spec.failures].filter((count) => count !== undefined);
  return {
    name,
    openMs,
    maxOpenMs,
    rampUpMs,
    failures: Math.min(...byCount, ...(spec.failureRate || byCount.length === 0 ? [minCalls] : [])),
    slowCallMs: parseDuration(slowCall),
    timeoutMs: parseDuration(timeout),
    limit,
    concurrency,
    maxWaitMs: parseDuration(maxWait),
  };
}

export function summarize({ document, limits }: Rules): Summary {
  const policies = Object.entries(document.policies ?? {}).map(([name, spec]) => summarizePolicy(name, spec));
  return {
    limits: Object.keys(document.limits ?? {}).map((name) => summarizeLimit(limits.get(name)!.base)),
    breakers: Object.entries(document.breakers ?? {}).map(([name, spec]) => summarizeBreaker(name, spec)),
    policies,
    headers: [...new Set(policies.flatMap(({ headers }) => headers))],
  };
}
