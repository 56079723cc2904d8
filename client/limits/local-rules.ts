import { MAX_BATCH } from '../../core/input.js';
import type { Decision } from '../../core/limits/decision.js';
import type { OnFailure } from '../../core/limits/limit.js';
import { missingRule } from '../../core/rules/missing.js';
import { Rule, type Rules, type RulesDocument } from '../../core/rules/rules.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { withinRoom } from './key-sample.js';
import { LocalRule } from './local-rule.js';

/** The rules as one process has them, and the counts that they have to report. */
export class LocalRules {
  private readonly byName = new Map<string, LocalRule>();
  private readonly active = new Set<LocalRule>();
  private document: RulesDocument = {};
  /** Most calls name the same rule as the one before. */
  private lastName = '';
  private last: LocalRule | undefined;

  /** Until the cluster's rules arrive, any rule name is taken and decided by `beforeContact`. */
  constructor(
    private beforeContact: OnFailure | undefined,
    private readonly clock: Clock,
  ) {}

  get hasUsage(): boolean {
    return this.active.size > 0;
  }

  /** Calls `changed` for each rule that was here before, with what it is now. */
  set({ document, limits }: Rules, final: boolean, changed: (local: LocalRule, rule: Rule | undefined) => void): void {
    if (final) this.beforeContact = undefined;
    this.document = document;
    [this.lastName, this.last] = ['', undefined];
    for (const [name, local] of this.byName) {
      const rule = limits.get(name);
      if (rule) local.rule = rule;
      else this.byName.delete(name);
      changed(local, rule);
    }
    for (const [name, rule] of limits) {
      if (!this.byName.has(name)) this.byName.set(name, new LocalRule(rule, this.active, this.clock));
    }
  }

  get(name: string): LocalRule | undefined {
    if (name !== this.lastName) {
      this.last = this.byName.get(name);
      this.lastName = name;
    }
    return this.last;
  }

  /** For a name that `get` lacks. Throws once the cluster's rules are known. */
  standIn(name: string): LocalRule {
    if (this.beforeContact === undefined || typeof name !== 'string') throw missingRule(this.document, name);
    const onFailure = this.beforeContact === 'deny' ? 'deny' : 'allow';
    // The real period is unknown, and what is admitted is kept for that long to be written back.
    return new LocalRule(
      new Rule(name, { limit: Number.MAX_SAFE_INTEGER, per: '1y', onFailure }),
      new Set(),
      this.clock,
    );
  }

  /** A refused request counts only for the checks that refused it. */
  count(decision: Decision): void {
    for (const check of decision.checks ?? [decision]) {
      if (check.allowed === decision.allowed) this.get(check.rule)?.count(check);
    }
  }

  takeUsage(): Usage[] {
    return withinRoom([...this.active].slice(0, MAX_BATCH).map((local) => local.takeUsage()));
  }
}
