import { sum } from '../../bench/rows.js';
import { isBucket, type Limit } from '../../core/limits/limit.js';
import { Rules, type RulesDocument } from '../../core/rules/rules.js';
import { RULES, type Traffic } from './load.js';

export const DEADLINE_MS = 250;

/** One line of the report. */
export interface Finding {
  readonly fault: string;
  readonly admitted: number;
  readonly allowed: number;
  readonly errors: number;
  readonly degraded: number;
  readonly slowestMs: number;
  readonly recoveryMs: number | undefined;
  /** Anything else that was measured. */
  readonly note?: string | undefined;
  /** What had to hold and did not. */
  readonly broken: readonly string[];
}

/** `short` asks for the same faults with less waiting. */
export type Scenario = (short: boolean) => AsyncIterable<Finding>;

export interface Terms {
  /** Beyond the rule, for a key that was busy for `ms`. Default: nothing. */
  extra?(limit: Limit, ms: number): number;
  /** Only admissions that the store backed are held to the limit. */
  exactOnly?: boolean;
  /** No decision may be degraded. */
  undegraded?: boolean;
  /** The machine is shared, so a slow decision cannot be told from a stall. */
  untimed?: boolean;
  recovery?: { ms: number; withinMs: number };
  /** Further claims, each with whether it held. */
  claims?: Record<string, boolean>;
  note?: string;
  rules?: RulesDocument;
}

/** The most that a fresh key admits in `ms`. */
function mostIn(limit: Limit, ms: number): number {
  const periods = ms / limit.perMs;
  return Math.floor(
    isBucket(limit.algorithm) ? limit.capacity + limit.limit * periods : limit.limit * Math.ceil(periods),
  );
}

/** How long after `time` the last degraded decision came. */
export function degradedAfter(traffic: readonly Traffic[], time: number): number {
  return Math.max(0, ...traffic.map(({ degraded }) => (degraded.at(-1) ?? 0) - time));
}

/** Holds the traffic of one fault, on fresh keys, to the promises. Each flow's first check is its tightest. */
export function judge(fault: string, traffic: readonly Traffic[], terms: Terms = {}): Finding {
  const rules = new Rules(terms.rules ?? RULES);
  const claims = { ...terms.claims };
  let [admitted, allowed] = [0, 0];
  for (const { flow, exact, loose, startedAt, endedAt } of traffic) {
    const { rule, key } = flow.checks[0]!;
    const limit = rules.limitFor(rule, key);
    const bound = (time: number): number =>
      mostIn(limit, time - startedAt) + (terms.extra?.(limit, time - startedAt) ?? 0);
    const times = terms.exactOnly ? exact : [...exact, ...loose].sort((a, b) => a - b);
    claims[`${rule}:${key} stays within its limit`] = times.every((time, i) => i < bound(time));
    admitted += times.length;
    allowed += Math.floor(bound(endedAt));
  }
  const errors = traffic.flatMap((each) => each.errors);
  const degraded = sum(traffic.map((each) => each.degraded.length));
  const slowestMs = Math.max(...traffic.map((each) => each.slowestMs));
  claims[`no caller sees an error (${errors[0]})`] = errors.length === 0;
  claims['every decision is within its deadline'] = terms.untimed || slowestMs <= DEADLINE_MS;
  if (terms.undegraded) claims['no decision is degraded'] = degraded === 0;
  if (terms.recovery)
    claims[`it recovers within ${terms.recovery.withinMs} ms`] = terms.recovery.ms <= terms.recovery.withinMs;
  const broken = Object.keys(claims).filter((claim) => !claims[claim]);
  const { note, recovery } = terms;
  return {
    fault,
    admitted,
    allowed,
    errors: errors.length,
    degraded,
    slowestMs,
    recoveryMs: recovery?.ms,
    note,
    broken,
  };
}
