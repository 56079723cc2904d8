// The rules of a document one by one, and how two documents differ.

import { isMapping } from '../../core/input.js';
import type { RuleSpec, RulesDocument } from '../../core/rules/rules.js';
import { sha256 } from '../support/sha256.js';
import { alike, isOrdered } from './alike.js';

export const SECTIONS = ['limits', 'breakers', 'system', 'policies'] as const;
export type Section = (typeof SECTIONS)[number];

/** Undefined stands for no such rule or field. */
export interface Change {
  readonly id: string;
  readonly before: unknown;
  readonly after: unknown;
}

/** Such as `limits.api`, or `system`. */
export function idOf(section: Section, name: string): string {
  return section === 'system' ? section : `${section}.${name}`;
}

export function partsOf(id: string): { section: Section; name: string } {
  const [section, ...name] = id.split('.');
  return { section: section as Section, name: name.join('.') };
}

export function rulesById(document: RulesDocument): Map<string, unknown> {
  const rules = new Map<string, unknown>();
  for (const section of SECTIONS) {
    if (section !== 'system') {
      for (const [name, spec] of Object.entries(document[section] ?? {})) rules.set(idOf(section, name), spec);
    } else if (document.system) rules.set(section, document.system);
  }
  return rules;
}

/** The document with some rules set, or removed by undefined. It is yet to be checked. */
export function withRules(document: RulesDocument, changed: readonly (readonly [id: string, spec: unknown])[]): object {
  const rules = new Map([...rulesById(document), ...changed]);
  const kept = [...rules].filter(([, spec]) => spec !== undefined).map(([id, spec]) => ({ ...partsOf(id), spec }));
  const sections = SECTIONS.flatMap((section) => {
    const entries = kept.filter((rule) => rule.section === section).map(({ name, spec }) => [name, spec] as const);
    if (entries.length === 0) return [];
    return [[section, section === 'system' ? entries[0]![1] : Object.fromEntries(entries)]];
  });
  return Object.fromEntries(sections);
}

function differing(before: ReadonlyMap<string, unknown>, after: ReadonlyMap<string, unknown>): Change[] {
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((id) => ({ id, before: before.get(id), after: after.get(id) }))
    .filter((change) => !alike(change.before, change.after, change.id));
}

export function changesBetween(before: RulesDocument, after: RulesDocument): Change[] {
  return differing(rulesById(before), rulesById(after));
}

/** A change field by field, so that one override among thousands stands alone. Each id is then a path. */
export function inDetail(change: Change): Change[] {
  const absent = change.id.endsWith('.overrides') ? {} : undefined;
  const { id, before = absent, after = absent } = change;
  if (!isMapping(before) || !isMapping(after)) return [change];
  const reordered = `${Object.keys(before)}` !== `${Object.keys(after)}`;
  if (reordered && isOrdered(id.split('.').at(-1)!, after)) return [change];
  const fieldsOf = (spec: object): Map<string, unknown> => new Map(Object.entries(spec));
  return differing(fieldsOf(before), fieldsOf(after)).flatMap((field) =>
    inDetail({ ...field, id: `${id}.${/^[\w/-]+$/.test(field.id) ? field.id : JSON.stringify(field.id)}` }),
  );
}

/** The most overrides of a rule, or ids, that an account of a change lists. */
export const MOST_LISTED = 100;

/** Of a limit with many overrides, it keeps only the first that differ. */
export function abridged(change: Change): Change {
  const sides = [change.before, change.after] as (RuleSpec | undefined)[];
  const [before, after] = sides.map((spec) => new Map(Object.entries(spec?.overrides ?? {})));
  if (before!.size <= MOST_LISTED && after!.size <= MOST_LISTED) return change;
  const listed = differing(before!, after!).slice(0, MOST_LISTED);
  const cut = (side: 'before' | 'after'): unknown => {
    const overrides = listed.filter((each) => each[side] !== undefined).map((each) => [each.id, each[side]]);
    return change[side] && { ...(change[side] as RuleSpec), overrides: Object.fromEntries(overrides) };
  };
  return { id: change.id, before: cut('before'), after: cut('after') };
}

/** Undefined if they are too many to list. */
export function idsOf(changes: readonly Change[]): string[] | undefined {
  return changes.length <= MOST_LISTED ? changes.map(({ id }) => id) : undefined;
}

/** The same whatever the order of fields, where that has no meaning. */
export function digest(spec: unknown): string {
  const sorted = (name: string, value: unknown): unknown =>
    isMapping(value) && !isOrdered(name, value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return sha256(JSON.stringify(spec ?? null, sorted), 16);
}

const MOST_NAMED = 3;

/** One line, for the history. `unlisted` counts what `changes` leaves out. */
export function summary(changes: readonly Change[], unlisted: number = 0): string {
  const details = changes.length === 1 ? inDetail(changes[0]!) : changes;
  const named = details.slice(0, MOST_NAMED).map(({ id, before, after }) => {
    if (before === undefined || after === undefined) return `${before === undefined ? 'added' : 'removed'} ${id}`;
    return typeof after === 'object' ? `changed ${id}` : `changed ${id} from ${before} to ${after}`;
  });
  const more = details.length > MOST_NAMED ? ` and ${details.length + unlisted - MOST_NAMED} more` : '';
  return named.join(', ') + more || 'changed no rule in force';
}
