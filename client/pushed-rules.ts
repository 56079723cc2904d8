import type { ChangedKeys, OverrideTable } from '../core/rules/override-table.js';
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

  /** The new rules, if this push changes them. `only` is given if nothing but overrides has changed. */
  follow({
    rules,
    ruleChanges: changes,
  }: {
    rules: string | undefined;
    ruleChanges: RuleChanges | undefined;
  }): { rules: Rules; only: ChangedKeys | undefined } | undefined {
    let only: ChangedKeys | undefined;
    if (rules && rules !== this.text) {
      const { document, tables } = splitOverrides(JSON.parse(rules));
      [this.text, this.document, this.tables] = [rules, readableRules(document, this.leftOut), tables];
    } else if (changes && (changes.rules || changes.overrides.length > 0)) {
      this.text = '';
      if (changes.rules) this.document = readableRules(JSON.parse(changes.rules), this.leftOut);
      const keys = changes.overrides.map(({ rule, overrides }) => [rule, this.change(rule, overrides)] as const);
      if (!changes.rules) only = new Map(keys);
    } else {
      return undefined;
    }
    return { rules: new Rules(this.document, [], (name) => this.tables.get(name)), only };
  }

  /** Returns the keys. */
  private change(rule: string, json: string): string[] {
    const overrides: Record<string, unknown> = JSON.parse(json);
    const keys = Object.keys(overrides);
    const table: OverrideTable = this.tables.get(rule) ?? new Map();
    for (const key of keys) {
      if (overrides[key] === null) table.delete(key);
      else table.set(key, JSON.stringify(overrides[key]));
    }
    if (table.size > 0) this.tables.set(rule, table);
    else this.tables.delete(rule);
    return keys;
  }
}
