import prettyMs from 'pretty-ms';
import type { SystemSpec } from '../../core/adaptive/shedding.js';
import { type BreakerRule, type BreakerSpec, DEFAULT_FAILURE_RATE } from '../../core/breakers/rule.js';
import { quote } from '../../core/error.js';
import { MAX_KEY_LENGTH } from '../../core/input.js';
import { LEASE_LIFETIME_MS, tokensIn, worthLeasing } from '../../core/leases/terms.js';
import { PERIOD_NAMES } from '../../core/limits/calendar.js';
import { type Limit, mostPerPeriod } from '../../core/limits/limit.js';
import { mostOptimistic } from '../../core/limits/optimistic.js';
import type { Penalty } from '../../core/limits/penalty.js';
import type { Rule, Rules } from '../../core/rules/rules.js';
import { MOST_LISTED } from '../config/layer.js';
import { counted } from './output.js';

/** Too long for any override to have it. */
const NO_KEY = ' '.repeat(MAX_KEY_LENGTH + 1);

function describeConcurrency(name: string, { limit, perMs, shadow }: Limit): string {
  const bound = shadow ? 'shadow; refuses nothing; would admit' : 'admits';
  return `${name}: concurrency ${limit}, permits expire after ${prettyMs(perMs)}${shadow ? ',' : ';'} ${bound} at most ${limit} at once`;
}

function describeBreaker(rule: BreakerRule, spec: BreakerSpec): string {
  const window = Number.isFinite(rule.windowMs) ? prettyMs(rule.windowMs) : `the last ${rule.windowCalls} calls`;
  const rate = (part: string, what: string): string =>
    `${part} ${what} in ${window} (of ${rule.minCalls} calls or more)`;
  const trips = [
    spec.failureRate && rate(spec.failureRate, 'failures'),
    spec.slowCallRate && rate(spec.slowCallRate, `slower than ${prettyMs(rule.slowCallMs)}`),
    spec.failures && `${counted(spec.failures, 'failure')} in ${window}`,
    spec.consecutiveFailures && `${counted(spec.consecutiveFailures, 'failure')} in a row`,
  ];
  const stages = [
    `opens at ${trips.filter(Boolean).join(' or ') || rate(DEFAULT_FAILURE_RATE, 'failures')}`,
    `stays open ${prettyMs(rule.openMs)}${rule.maxOpenMs > rule.openMs ? ` to ${prettyMs(rule.maxOpenMs)}` : ''}`,
    `closes after ${rule.probesToClose} of ${counted(rule.probes, 'probe')}`,
    rule.rampUpMs > 0 && `ramps up in ${prettyMs(rule.rampUpMs)}`,
  ];
  return `breaker ${rule.name}: ${stages.filter(Boolean).join('; ')}`;
}

function describeSystem({ cpu, loadAverage, eventLoopDelay, responseTime, inFlight, rate }: SystemSpec): string {
  const bounds = [
    cpu && `${cpu} CPU`,
    loadAverage && `a load average of ${loadAverage}`,
    eventLoopDelay && `an event loop delay of ${eventLoopDelay}`,
    responseTime && `a response time of ${responseTime}`,
    inFlight !== undefined && `${counted(inFlight, 'call')} in flight`,
    rate !== undefined && `${counted(rate, 'call')} a second`,
  ].filter(Boolean);
  return `system: ${bounds.length > 0 ? `each client sheds calls above ${bounds.join(' or ')}` : 'sheds nothing'}`;
}

function describeLockout({ forMs, factor, maxMs }: Penalty): string {
  return `lockout ${prettyMs(forMs)}${factor > 1 && maxMs > forMs ? ` to ${prettyMs(maxMs)}` : ''}`;
}

function describeLimit(name: string, limit: Limit): string {
  if (limit.concurrent) return describeConcurrency(name, limit);
  const per = limit.calendar ? PERIOD_NAMES[limit.calendar.resets] : prettyMs(limit.perMs);
  const most = limit.optimistic ? mostOptimistic(limit) : mostPerPeriod(limit);
  const traits = [
    `${limit.limit} per ${per}`,
    limit.calendar ? `by the calendar in ${limit.calendar.timeZone}` : limit.algorithm,
    limit.plan !== undefined && `plan ${limit.plan}`,
    limit.traits.bucket && `burst ${limit.capacity}`,
    limit.warmUpMs > 0 && `warm-up ${prettyMs(limit.warmUpMs)}`,
    limit.marks.length > 0 && `notifies at ${limit.marks.join(' and ')}`,
    limit.lockout && describeLockout(limit.lockout),
    limit.optimistic && 'optimistic',
    limit.shadow && 'shadow',
  ];
  const leased =
    limit.traits.bucket && worthLeasing(limit, 1, 1)
      ? ` (${most + Math.ceil(tokensIn(limit, LEASE_LIFETIME_MS))} on a leased key)`
      : '';
  const paced =
    limit.traits.paces && limit.warmUpMs === 0 && most > limit.limit ? ` (${limit.limit} if each call costs 1)` : '';
  const crowd = limit.optimistic ? `, or ${mostPerPeriod(limit)} and one call a client if that is more` : '';
  const bound = limit.shadow ? `refuses nothing; would admit at most ${most}` : `admits at most ${most}`;
  return `${name}: ${traits.filter(Boolean).join(', ')}; ${bound} in ${limit.calendar ? 'each' : 'any'} ${per}${leased}${paced}${crowd}${limit.callerLimit ? ', unless a call brings its own limit' : ''}`;
}

/** Where there are many, keys with the same settings share a line. */
function describeOverrides(rule: Rule): string[] {
  const groups = new Map<string, { key: string; others: number }>();
  for (const [key, settings] of rule.overrides) {
    const id = rule.overrides.size > MOST_LISTED ? settings : key;
    const group = groups.get(id);
    if (group) group.others++;
    else groups.set(id, { key, others: 0 });
  }
  return [...groups.values()].map(({ key, others }) =>
    describeLimit(`  key ${quote(key)}${others > 0 ? ` and ${others} more` : ''}`, rule.limitFor(key)),
  );
}

/** What the rules do, in words, a line for each. */
export function describeRules({ limits, breakers, document }: Rules): string {
  const lines = [...limits].flatMap(([name, rule]) => [
    describeLimit(name, rule.base),
    ...rule.planNames.map((plan) =>
      describeLimit(`  plan ${plan}`, { ...rule.limitFor(NO_KEY, { plan }), plan: undefined }),
    ),
    ...describeOverrides(rule),
  ]);
  for (const [name, rule] of breakers) lines.push(describeBreaker(rule, document.breakers![name]!));
  if (document.system) lines.push(describeSystem(document.system));
  const total = counted(limits.size, 'rule') + (breakers.size > 0 ? `, ${counted(breakers.size, 'breaker')}` : '');
  return [...lines, `OK: ${total}`].join('\n');
}
