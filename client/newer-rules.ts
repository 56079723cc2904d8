// A newer node may push rules that this version cannot read. Nodes decide limits, so the SDK can ask about those
// (see `Limit.understood`). Breakers, policies and `system` are applied here, by as much of them as can be read.
import { isMapping } from '../core/input.js';
import { isPenalty } from '../core/limits/penalty.js';
import { KEY_PARTS, listOf, type MatchSpec, type PolicySpec, TENANT_PARTS } from '../core/policies/spec.js';
import type { RulesDocument } from '../core/rules/rules.js';
import { parseDuration } from '../core/text/duration.js';

type Test = (value: unknown) => boolean;
/** The fields whose values could break or mislead this version. Any other field is harmless, known or not. */
type Shape = { readonly [field: string]: Test | Shape };

const text: Test = (value) => typeof value === 'string';
const texts: Test = (value) => listOf(value).every(text);
const number: Test = (value) => typeof value === 'number';
const duration: Test = (value) => typeof value === 'string' && !Number.isNaN(parseDuration(value));
const percent: Test = (value) => typeof value === 'string' && /^[\d.]+ *%$/.test(value);
const names: Test = (value) => Array.isArray(value) && value.every(text);
const tenant: Test = (value) => listOf(value).every((part) => TENANT_PARTS.includes(part as never));
const header: Test = (value) => isMapping(value) && text(value.header);

const BREAKER: Shape = {
  failureRate: percent,
  slowCallRate: percent,
  slowCall: duration,
  failures: number,
  consecutiveFailures: number,
  window: (value) => duration(value) || (typeof value === 'string' && /^\d+ *calls$/.test(value)),
  minCalls: number,
  openFor: duration,
  maxOpenFor: duration,
  probes: number,
  probeSuccessRate: percent,
  probeTimeout: duration,
  rampUp: duration,
  timeout: duration,
  limit: text,
  concurrency: text,
  maxWait: duration,
  maxPause: duration,
  retry: { attempts: number, backoff: duration, maxBackoff: duration, budget: percent },
  lastGood: { maxAge: duration, maxEntries: number },
  bulkhead: { concurrency: number, queue: number, maxWait: duration, priorities: names },
};
const SYSTEM: Shape = {
  cpu: percent,
  loadAverage: number,
  eventLoopDelay: duration,
  responseTime: duration,
  inFlight: number,
  rate: number,
  priorities: names,
};
const POLICY: Shape = {
  trustedProxies: texts,
  allow: texts,
  deny: texts,
  user: header,
  apiKey: header,
  tenant,
  priority: text,
};
const POLICY_LIMIT: Shape = { status: number, message: text, ban: isPenalty, tenant, priority: text };
const CONDITIONS: ReadonlyMap<string, Test> = new Map([
  ['method', texts],
  ['route', texts],
  ['grpc', texts],
  ['header', (value) => isMapping(value) && Object.values(value).every(texts)],
]);

/** Without the fields whose values cannot be read, which so take their defaults. */
function readable<T extends object>(spec: T, shape: Shape): T {
  const fields = Object.entries(spec).flatMap(([name, value]) => {
    const form = Object.hasOwn(shape, name) ? shape[name] : undefined;
    if (form === undefined) return [[name, value]];
    if (typeof form === 'function') return form(value) ? [[name, value]] : [];
    return isMapping(value) ? [[name, readable(value, form)]] : [];
  });
  return Object.fromEntries(fields);
}

function canMatch(match: MatchSpec = {}): boolean {
  return isMapping(match) && Object.entries(match).every(([name, value]) => CONDITIONS.get(name)?.(value));
}

/** What depends on an unknown condition or key part is left out, since a guess would refuse the wrong callers. */
function readablePolicy(policy: PolicySpec, leftOut: () => void): PolicySpec {
  if (!canMatch(policy.match)) {
    leftOut();
    return {};
  }
  const all = policy.limits ?? [];
  const limits = all.filter(
    ({ rule, match, by }) => text(rule) && canMatch(match) && listOf(by).every((part) => KEY_PARTS.includes(part)),
  );
  if (limits.length < all.length) leftOut();
  return { ...readable(policy, POLICY), limits: limits.map((limit) => readable(limit, POLICY_LIMIT)) };
}

function mapValues<T>(specs: Record<string, T> = {}, change: (spec: T, name: string) => T): Record<string, T> {
  return Object.fromEntries(Object.entries(specs).map(([name, spec]) => [name, change(spec, name)]));
}

/** The pushed rules as this version can apply them. `leftOut` hears the name of each policy that loses a part. */
export function readableRules(document: RulesDocument, leftOut: (policy: string) => void): RulesDocument {
  return {
    ...document,
    breakers: mapValues(document.breakers, (spec) => readable(spec, BREAKER)),
    policies: mapValues(document.policies, (spec, name) => readablePolicy(spec, () => leftOut(name))),
    system: readable(document.system ?? {}, SYSTEM),
  };
}
