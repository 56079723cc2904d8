// Edits of single overrides. The work grows with their number, and not with that of the overrides in force.

import { invalid } from '../../core/input.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { checkExcerpt } from '../../core/rules/schema/document.js';
import { MAX_OVERRIDES } from '../../core/rules/schema/limits.js';
import { alike } from './alike.js';
import { idOf } from './layer.js';
import { withOverrides } from './overrides.js';
import { AS_ORIGINAL, FILED, MAIN, OVERRIDES, type Patch, type Row, type RuleTables } from './tables.js';

/** Undefined removes the key's override. */
export type GivenOverride = readonly [key: string, spec: unknown];

/** All that the overrides of a rule are checked against: the rule, and how policies make its keys. */
export function contextOf({ limits, policies = {} }: RulesDocument, rule: string): RulesDocument {
  const using = Object.entries(policies).flatMap(([name, policy]) => {
    const own = policy.limits?.filter((limit) => limit.rule === rule) ?? [];
    return own.length > 0 ? [[name, { ...policy, limits: own }]] : [];
  });
  return { limits: { [rule]: limits![rule]! }, policies: Object.fromEntries(using) };
}

export function checkOverrides(
  context: RulesDocument,
  rule: string,
  given: readonly GivenOverride[],
  locate?: (path: string[]) => string,
): Row[] {
  const overrides = Object.fromEntries(given.filter(([, spec]) => spec !== undefined));
  const { limits } = checkExcerpt({ ...context, limits: { [rule]: { ...context.limits![rule], overrides } } }, locate);
  const clean = limits![rule]!.overrides!;
  return given.map(([key, spec]) => [key, spec === undefined ? null : JSON.stringify(clean[key])]);
}

function sizeAfter(table: ReadonlyMap<string, string>, rows: readonly Row[]): number {
  return rows.reduce((size, [key, value]) => size + Number(value !== null) - Number(table.has(key)), table.size);
}

/** As `afterEdit`, for checked rows that each differ from the override in force. */
export function overridesPatch(tables: RuleTables, rule: string, rows: readonly Row[]): Patch {
  const id = idOf('limits', rule);
  const [inForce, filed] = [tables.rows(OVERRIDES + rule), tables.rows(FILED + rule)];
  const count = sizeAfter(inForce, rows);
  if (count > MAX_OVERRIDES) throw invalid(`${id} would have ${count} overrides; the most is ${MAX_OVERRIDES}`);
  const fields = tables.main('rules').limits![rule]!;
  const [edits, originals] = [{ ...tables.main('edits') }, { ...tables.main('originals') }];
  if (!(id in edits)) {
    edits[id] = AS_ORIGINAL;
    originals[id] = inForce.size > 0 ? { ...fields, overrides: {} } : fields;
  }
  const original = originals[id];
  const noted = (original?.overrides ? rows : []).flatMap(([key, value]): Row[] => {
    if (!filed.has(key)) return [[key, inForce.get(key) ?? 'null']];
    return filed.get(key) === (value ?? 'null') ? [[key, null]] : [];
  });
  const asFiled = (original?.overrides ? sizeAfter(filed, noted) : count) === 0;
  if (original && asFiled && alike(withOverrides(original), withOverrides(fields))) {
    delete edits[id];
    delete originals[id];
  }
  const main = Object.entries({ edits, originals }).map(([name, value]): Row => [name, JSON.stringify(value)]);
  const patch: Patch = [
    [MAIN, main.filter(([name, text]) => tables.rows(MAIN).get(name) !== text)],
    [OVERRIDES + rule, rows],
    [FILED + rule, noted],
  ];
  return patch.filter(([, changed]) => changed.length > 0);
}
