import { unknownRule } from './error.js';
import { compileLimit, type Limit, type LimitSpec } from './limit.js';

export interface RuleSpec extends LimitSpec {
  /** By key. An override takes the fields that it leaves out from its rule. */
  overrides?: Record<string, Partial<LimitSpec>>;
}

/** The rules file as data. Once checked, this is also what etcd stores and clients receive. */
export interface RulesDocument {
  limits?: Record<string, RuleSpec>;
}

export class Rule {
  readonly base: Limit;
  readonly overrides: ReadonlyMap<string, Limit>;

  constructor(name: string, { overrides = {}, ...spec }: RuleSpec) {
    this.base = compileLimit(name, spec);
    this.overrides = new Map(
      Object.entries(overrides).map(([key, override]) => [key, compileLimit(name, { ...spec, ...override })]),
    );
  }

  limitFor(key: string): Limit {
    return this.overrides.size === 0 ? this.base : (this.overrides.get(key) ?? this.base);
  }
}

/** A checked document, compiled for look-ups. */
export class Rules {
  readonly limits: ReadonlyMap<string, Rule>;

  constructor(readonly document: RulesDocument) {
    this.limits = new Map(Object.entries(document.limits ?? {}).map(([name, spec]) => [name, new Rule(name, spec)]));
  }

  limitFor(name: string, key: string): Limit {
    const rule = this.limits.get(name);
    if (rule === undefined) throw unknownRule(name);
    return rule.limitFor(key);
  }
}
