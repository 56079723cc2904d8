import type { OverrideTable } from '../core/rules/override-table.js';
import { splitOverrides } from '../core/rules/overrides.js';
import { Rules, type RulesDocument } from '../core/rules/rules.js';
import type { RuleChanges } from '../proto/gen/weir/v1/limiter.js';
import { readableRules } from './newer-rules.js';

/** The rules as nodes have pushed them: whole when a stream begins, and then change by change. */
export class PushedRules {
  /** As they came, unless they have changed since. */
  private text = '';
  private document: RulesDocument = {};
  private tables = new Map<string, OverrideTable>();

  /** `leftOut` is as for `readableRules`. */
  constructor(private readonly leftOut: (policy: string) => void) {}

  /** The new rules, if this push changes them. */
  follow({
    rules,
    ruleChanges: changes,
  }: {
    rules: string | undefined;
    ruleChanges: RuleChanges | undefined;
  }): Rules | undefined {
    if (rules && rules !== this.text) {
      const { document, tables } = splitOverrides(JSON.parse(rules));
      [this.text, this.document, this.tables] = [rules, readableRules(document, this.leftOut), tables];
    } else if (changes && (changes.rules || changes.overrides.length > 0)) {
      this.text = '';
      if (changes.rules) this.document = readableRules(JSON.parse(changes.rules), this.leftOut);
      for (const { rule, overrides } of changes.overrides) this.change(rule, JSON.parse(overrides));
    } else {
      return undefined;
    }
    return new Rules(this.document, [], (name) => this.tables.get(name));
  }

  private change(rule: string, overrides: Record<string, unknown>): void {
    const table: OverrideTable = this.tables.get(rule) ?? new Map();
    for (const key of Object.keys(overrides)) {
      if (overrides[key] === null) table.delete(key);
      else table.set(key, JSON.stringify(overrides[key]));
    }
    if (table.size > 0) this.tables.set(rule, table);
    else this.tables.delete(rule);
  }
}
