import type { RulesDocument } from '../../../core/rules/rules.js';
import type { GetStatusResponse, RuleId, RulesVersion } from '../../../proto/gen/weir/v1/admin.js';
import type { BreakerState } from '../../../proto/gen/weir/v1/limiter.js';
import type { GetStatsResponse } from '../../../proto/gen/weir/v1/stats.js';
import { call } from './api.js';

export const SECONDS = 120;
export const RULES = 200;
export const KEYS = 100;
/** More than these would make a rule too long to edit by hand. */
export const MOST_OVERRIDES = 200;

export interface RulesInForce {
  readonly version: number;
  readonly document: RulesDocument;
  readonly edited: readonly RuleId[];
  /** By rule, how many overrides `document` lacks. */
  readonly leftOut: ReadonlyMap<string, number>;
  readonly history: readonly RulesVersion[];
}

/** The cluster at one moment. */
export interface Snapshot {
  readonly status: GetStatusResponse;
  readonly stats: GetStatsResponse;
  readonly breakers: readonly BreakerState[];
  readonly rules: RulesInForce;
}

export async function loadRules(): Promise<RulesInForce> {
  const [{ version, rules, edited, leftOut }, { versions }] = await Promise.all([
    call('getRules', { mostOverrides: MOST_OVERRIDES }),
    call('listRuleVersions'),
  ]);
  const counts = new Map(leftOut.map(({ rule, count }) => [rule, count]));
  return { version, document: JSON.parse(rules), edited, leftOut: counts, history: versions };
}

export async function loadSnapshot(last: Snapshot | undefined): Promise<Snapshot> {
  const [status, stats, { breakers }] = await Promise.all([
    call('getStatus'),
    call('getStats', { seconds: SECONDS, rules: RULES, keys: KEYS }),
    call('listBreakers'),
  ]);
  // Rules can be large, and seldom change.
  const rules = last?.rules.version === status.rulesVersion ? last.rules : await loadRules();
  return { status, stats, breakers, rules };
}
