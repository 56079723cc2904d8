// Overrides are held apart from their rules, so that one can change without the others being copied or compiled.
import { type OverrideTable, tableOf } from './override-table.js';
import type { RuleSpec, RulesDocument } from './rules.js';

/** The document without its overrides, and those by rule. An empty `overrides` stays where it is. */
export function splitOverrides(whole: RulesDocument): { document: RulesDocument; tables: Map<string, OverrideTable> } {
  const tables = new Map<string, OverrideTable>();
  if (whole.limits === undefined) return { document: whole, tables };
  const limits = Object.entries(whole.limits).map(([name, spec]): [string, RuleSpec] => {
    const { overrides = {}, ...fields } = spec;
    const table = tableOf(overrides);
    if (table.size === 0) return [name, spec];
    tables.set(name, table);
    return [name, fields];
  });
  return { document: { ...whole, limits: Object.fromEntries(limits) }, tables };
}
