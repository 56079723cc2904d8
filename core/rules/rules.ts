import type { SystemSpec } from '../adaptive/shedding.js';
import type { CapacitySpec } from '../adaptive/spec.js';
import { type BreakerRule, type BreakerSpec, compileBreaker } from '../breakers/rule.js';
import { unknownRule, type WeirError } from '../error.js';
import type { CallTerms } from '../limits/call-terms.js';
import type { Limit } from '../limits/limit.js';
import { type BanRule, compileBans } from '../policies/ban.js';
import type { PolicySpec } from '../policies/spec.js';
import { tableOf } from './override-table.js';
import { type OverrideSpec, type PlannedSpec, Plans } from './plans.js';

export interface RuleSpec extends PlannedSpec {
  /** By key. An override takes the fields that it leaves out from its plan or its rule. */
  overrides?: Record<string, OverrideSpec>;
}

export interface RetrySpec {
  attempts?: number;
  backoff?: string;
  maxBackoff?: string;
  budget?: string;
}

export interface LastGoodSpec {
  maxAge?: string;
  maxEntries?: number;
}

/** A breaker, and what `protect` does around it. */
export interface ProtectionSpec extends BreakerSpec, CapacitySpec {
  /** Names of rules under `limits`. */
  limit?: string;
  concurrency?: string;
  /** For the tokens of `limit`. */
  maxWait?: string;
  /** Lets an upstream's Retry-After pause `limit`. */
  maxPause?: string;
  retry?: RetrySpec;
  lastGood?: LastGoodSpec;
  balance?: 'round-robin' | 'consistent-hash';
}

/** The rules file as data. Once checked, this is also what etcd stores and clients receive. */
export interface RulesDocument {
  limits?: Record<string, RuleSpec>;
  breakers?: Record<string, ProtectionSpec>;
  system?: SystemSpec;
  policies?: Record<string, PolicySpec>;
}

export class Rule {
  readonly base: Limit;
  /** By key, the settings as JSON. The table may be shared, and change in place when this rule is replaced. */
  readonly overrides: ReadonlyMap<string, string>;
  readonly planNames: readonly string[];
  private readonly plans: Plans;
  /** By settings. Each is compiled on first use, so that a rule with many overrides is made at once. */
  private readonly bySettings = new Map<string, Limit>();

  /** `table` stands in place of the overrides in the spec. */
  constructor(name: string, { overrides = {}, ...spec }: RuleSpec, table?: ReadonlyMap<string, string>) {
    this.plans = new Plans(name, spec);
    this.planNames = Object.keys(spec.plans ?? {});
    this.base = this.plans.base;
    this.overrides = table ?? tableOf(overrides);
  }

  /** The limit of a key whose override has these settings, or that has none. */
  limitWith(settings: string | undefined): Limit {
    if (settings === undefined) return this.base;
    let limit = this.bySettings.get(settings);
    if (limit === undefined) {
      limit = this.plans.compile(JSON.parse(settings));
      this.bySettings.set(settings, limit);
    }
    return limit;
  }

  /** Terms that the rule does not take are passed over. A new call's are checked by `faultIn`. */
  limitFor(key: string, terms?: CallTerms): Limit {
    const own = this.overrides.size === 0 ? this.base : this.limitWith(this.overrides.get(key));
    return terms === undefined ? own : this.plans.under(own, terms);
  }

  /** Why a call on this key cannot bring these terms, if it cannot. */
  faultIn(key: string, terms: CallTerms): WeirError | undefined {
    return this.plans.faultIn(this.limitFor(key), terms);
  }
}

/** A checked document, compiled for look-ups. */
export class Rules {
  readonly limits: ReadonlyMap<string, Rule>;
  readonly breakers: ReadonlyMap<string, BreakerRule>;
  readonly bans: ReadonlyMap<string, BanRule>;

  /** `added` are rules that only nodes know. `overridesOf` is for a document whose overrides are held apart. */
  constructor(
    readonly document: RulesDocument,
    added: readonly Rule[] = [],
    overridesOf?: (rule: string) => ReadonlyMap<string, string> | undefined,
  ) {
    const written = Object.entries(document.limits ?? {}).map(
      ([name, spec]) => new Rule(name, spec, overridesOf?.(name)),
    );
    this.limits = new Map([...written, ...added].map((rule) => [rule.base.rule, rule]));
    this.bans = compileBans(document.policies ?? {});
    this.breakers = new Map(
      Object.entries(document.breakers ?? {}).map(([name, spec]) => [name, compileBreaker(name, spec)]),
    );
  }

  /** Whether decisions are counted under this name: a limit's, or a policy's, for its `deny` list. */
  counts(name: string): boolean {
    return this.limits.has(name) || Object.hasOwn(this.document.policies ?? {}, name);
  }

  breaker(name: string): BreakerRule {
    const rule = this.breakers.get(name);
    if (rule === undefined) throw unknownRule(name, 'breaker');
    return rule;
  }

  limitFor(name: string, key: string, terms?: CallTerms): Limit {
    const rule = this.limits.get(name);
    if (rule === undefined) throw unknownRule(name);
    return rule.limitFor(key, terms);
  }
}
