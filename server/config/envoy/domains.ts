import type { Limit } from '../../../core/limits/limit.js';
import { Rule } from '../../../core/rules/rules.js';
import { parseDuration } from '../../../core/text/duration.js';
import { type Descriptor, type RateLimit, RateLimit_Unit } from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';
import type { DescriptorSpec, EnvoyConfig } from './config.js';
import { boundedKey, ROOT, ruleNameOf, withValue } from './names.js';
import { OwnLimits } from './own-limits.js';
import { UNITS } from './units.js';

/** What a descriptor's `rate_limit` asks for. */
export interface Target {
  readonly spec: DescriptorSpec;
  /** Undefined if unlimited. */
  readonly limit: Limit | undefined;
  readonly reported: RateLimit | undefined;
}

export interface Match {
  readonly target: Target;
  readonly key: string;
}

interface Branch {
  readonly spec: DescriptorSpec;
  readonly target: Target | undefined;
  readonly below: Level;
}

interface Level {
  readonly exact: ReadonlyMap<string, Branch>;
  /** In file order, each split at its stars. */
  readonly patterns: readonly { readonly pieces: readonly string[]; readonly branch: Branch }[];
}

const NO_SPEC: DescriptorSpec = { match: '' };
const UNIT_BY_MS = new Map(UNITS.map(({ per, wire }) => [parseDuration(per), wire]));
const UNIT_BY_RESETS = {
  daily: RateLimit_Unit.DAY,
  weekly: RateLimit_Unit.WEEK,
  monthly: RateLimit_Unit.MONTH,
  yearly: RateLimit_Unit.YEAR,
};

/** Takes each piece at its first place, which is enough for stars and never backtracks. */
function fits(pieces: readonly string[], text: string): boolean {
  if (!text.startsWith(pieces[0]!)) return false;
  let at = pieces[0]!.length;
  for (let i = 1; i < pieces.length - 1; i++) {
    const found = text.indexOf(pieces[i]!, at);
    if (found < 0) return false;
    at = found + pieces[i]!.length;
  }
  const last = pieces[pieces.length - 1]!;
  return text.length - last.length >= at && text.endsWith(last);
}

function firstPattern({ patterns }: Level, text: string): Branch | undefined {
  for (const { pieces, branch } of patterns) if (fits(pieces, text)) return branch;
  return undefined;
}

/** An Envoy config, compiled to rules and to a tree that finds a descriptor's rule and key. */
export class Domains {
  readonly rules: Rule[] = [];
  private readonly domains = new Map<string, { readonly top: Level; readonly own: OwnLimits }>();

  constructor(config: EnvoyConfig) {
    for (const { domain, descriptors, calendarMonth = false } of config) {
      const name = ruleNameOf(ROOT, domain);
      const own = new OwnLimits(`${name}/@own`, calendarMonth);
      this.rules.push(own);
      this.domains.set(domain, { top: this.compile(name, descriptors), own });
    }
  }

  get size(): number {
    return this.domains.size;
  }

  match(domain: string, { entries, limit: given }: Descriptor): Match | undefined {
    const known = this.domains.get(domain);
    if (known === undefined) return undefined;
    if (given) {
      const key = known.own.keyOf(given, entries);
      const reported = { requestsPerUnit: given.requestsPerUnit, unit: given.unit, name: '' };
      return { key, target: { spec: NO_SPEC, limit: known.own.limitFor(key), reported } };
    }
    let level = known.top;
    let target: Target | undefined;
    let key = '';
    for (const entry of entries) {
      const text = `${entry.key}_${entry.value}`;
      const exact = level.exact.get(text);
      const pattern = exact ? undefined : firstPattern(level, text);
      const branch = exact ?? pattern ?? level.exact.get(entry.key);
      if (branch === undefined) return undefined;
      // The rule's name says all that the config fixes; the key holds the rest.
      const fixed = exact !== undefined || pattern?.spec.shared;
      key = withValue(key, fixed ? '' : pattern ? text : entry.value);
      ({ target, below: level } = branch);
    }
    return target && { target, key: boundedKey(key) };
  }

  private compile(parent: string, specs: readonly DescriptorSpec[] = []): Level {
    const branches = specs.map((spec) => {
      const name = ruleNameOf(parent, spec.match);
      return { spec, target: this.targetOf(name, spec), below: this.compile(name, spec.descriptors) };
    });
    return {
      exact: new Map(branches.map((branch) => [branch.spec.match, branch])),
      patterns: branches
        .filter(({ spec }) => spec.match.includes('*'))
        .map((branch) => ({ pieces: branch.spec.match.split('*'), branch })),
    };
  }

  private targetOf(name: string, spec: DescriptorSpec): Target | undefined {
    if (spec.limit === undefined) return undefined;
    if (spec.limit === 'unlimited') return { spec, limit: undefined, reported: undefined };
    // Negative hits come off a sliding window's newest usage, where they would take the place of a lease's refund.
    const mode = spec.limit.algorithm === 'sliding-window' ? { mode: 'exact' as const } : {};
    const rule = new Rule(name, { algorithm: 'fixed-window', ...mode, ...spec.limit });
    this.rules.push(rule);
    const { limit, perMs, calendar } = rule.base;
    const unit = calendar ? UNIT_BY_RESETS[calendar.resets] : (UNIT_BY_MS.get(perMs) ?? RateLimit_Unit.UNKNOWN);
    return { spec, limit: rule.base, reported: { requestsPerUnit: limit, unit, name: spec.name ?? '' } };
  }
}
