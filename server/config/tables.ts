// One version of the rules as rows of JSON text. Each override is a row of its own, so the difference between two
// versions is a short patch, and that is what nodes store and push.
import { objectText, tableOf } from '../../core/rules/override-table.js';
import { splitOverrides } from '../../core/rules/overrides.js';
import type { RuleSpec, RulesDocument } from '../../core/rules/rules.js';
import type { Layered } from './edits.js';
import { digest, partsOf } from './layer.js';
import { type Original, unpackOriginal } from './overrides.js';

/** Null removes the row. */
export type Row = readonly [key: string, value: string | null];
export type Patch = readonly (readonly [table: string, rows: readonly Row[]])[];

/** A row for each field of `Layered`, without any overrides. */
export const MAIN = 'main';
/** With a rule's name: its overrides in force. */
export const OVERRIDES = 'overrides/';
/** With a rule's name: for each edited override, what the file says, or JSON's null if it has none. */
export const FILED = 'filed/';
/** In `edits`, stands for the digest of the rule's original, which is slow to work out for many overrides. */
export const AS_ORIGINAL = '';

const NO_ROWS: ReadonlyMap<string, string> = new Map();

function objectOf<T>(rows: ReadonlyMap<string, string>): Record<string, T> {
  const parsed = new Map<string, T>();
  const object: Record<string, T> = {};
  for (const [key, text] of rows) {
    if (!parsed.has(text)) parsed.set(text, JSON.parse(text));
    object[key] = parsed.get(text)!;
  }
  return object;
}

function bytesOf(key: string, value: string | null | undefined): number {
  return value == null ? 0 : Buffer.byteLength(key) + value.length;
}

export class RuleTables {
  /** Of the overrides in force. */
  overrideCount = 0;
  overrideBytes = 0;
  private readonly tables = new Map<string, Map<string, string>>();

  constructor(patch: Patch = []) {
    this.apply(patch);
  }

  static of({ rules, edits, originals, files }: Layered): RuleTables {
    const { document, tables } = splitOverrides(rules);
    const patch = [...tables].map(([name, rows]): Patch[number] => [OVERRIDES + name, [...rows]]);
    const bare = Object.entries(originals).map(([id, original]) => {
      if (original.overrides === undefined) return [id, original];
      patch.push([FILED + partsOf(id).name, [...tableOf(original.overrides)]]);
      return [id, { ...original, overrides: {} }];
    });
    const main = { rules: document, edits, originals: Object.fromEntries(bare), ...(files && { files }) };
    return new RuleTables([[MAIN, [...tableOf(main)]], ...patch]);
  }

  /** It changes in place with later patches, for as long as it has a row. */
  rows(table: string): ReadonlyMap<string, string> {
    return this.tables.get(table) ?? NO_ROWS;
  }

  /** A new copy, without overrides. */
  main<Name extends keyof Layered>(name: Name): Layered[Name] {
    const text = this.rows(MAIN).get(name);
    return text && JSON.parse(text);
  }

  /** Returns the patch that undoes it. */
  apply(patch: Patch): Patch {
    return patch.map(([name, rows]) => {
      const table = this.tables.get(name) ?? new Map<string, string>();
      const { size } = table;
      let bytes = 0;
      const undo = rows.map(([key, value]): Row => {
        const was = table.get(key) ?? null;
        if (value === null) table.delete(key);
        else table.set(key, value);
        bytes += bytesOf(key, value) - bytesOf(key, was);
        return [key, was];
      });
      if (name.startsWith(OVERRIDES)) {
        this.overrideCount += table.size - size;
        this.overrideBytes += bytes;
      }
      if (table.size > 0) this.tables.set(name, table);
      else this.tables.delete(name);
      return [name, undo];
    });
  }

  /** How many overrides there would be after the patch, and their bytes. */
  sizeAfter(patch: Patch): { count: number; bytes: number } {
    let [count, bytes] = [this.overrideCount, this.overrideBytes];
    for (const [name, rows] of patch.filter(([table]) => table.startsWith(OVERRIDES))) {
      const table = this.rows(name);
      for (const [key, value] of rows) {
        const was = table.get(key);
        count += Number(value !== null) - Number(was !== undefined);
        bytes += bytesOf(key, value) - bytesOf(key, was);
      }
    }
    return { count, bytes };
  }

  patchTo(next: RuleTables): Patch {
    return [...new Set([...this.tables.keys(), ...next.tables.keys()])].flatMap((name) => {
      const [before, after] = [this.rows(name), next.rows(name)];
      const rows: Row[] = [];
      for (const key of before.keys()) if (!after.has(key)) rows.push([key, null]);
      for (const [key, value] of after) if (before.get(key) !== value) rows.push([key, value]);
      return rows.length > 0 ? [[name, rows] as const] : [];
    });
  }

  /** The patch that makes these from nothing. */
  toJSON(): Patch {
    return [...this.tables].map(([name, rows]) => [name, [...rows]]);
  }

  /** As `toJSON`, were the patch applied. */
  snapshotAfter(patch: Patch): Patch {
    const changes = new Map(patch);
    return [...new Set([...this.tables.keys(), ...changes.keys()])].map((name) => {
      const rows = new Map<string, string | null>(this.rows(name));
      for (const [key, value] of changes.get(name) ?? []) rows.set(key, value);
      return [name, [...rows].filter(([, value]) => value !== null)];
    });
  }

  /** The rules with their overrides, but for rules that have more than `most`. */
  document(most: number = Number.POSITIVE_INFINITY): RulesDocument {
    const rules = this.main('rules');
    for (const [name, spec] of Object.entries(rules.limits ?? {})) {
      const rows = this.rows(OVERRIDES + name);
      if (rows.size > 0 && rows.size <= most) spec.overrides = objectOf(rows);
    }
    return rules;
  }

  /** As `document`, in JSON, and several times as fast. */
  documentText(): string {
    const rules = this.main('rules');
    const limitText = (name: string, spec: RuleSpec): string => {
      const rows = this.rows(OVERRIDES + name);
      return rows.size > 0 ? objectText(tableOf(spec).set('overrides', objectText(rows))) : JSON.stringify(spec);
    };
    const limits = Object.entries(rules.limits ?? {}).map(([name, spec]): Row => [name, limitText(name, spec)]);
    return objectText(rules.limits ? tableOf(rules).set('limits', objectText(limits)) : tableOf(rules));
  }

  layered(): Layered {
    const [rules, edits, files] = [this.document(), { ...this.main('edits') }, this.main('files')];
    const originals: Record<string, Original> = this.main('originals');
    for (const [id, original] of Object.entries(originals)) {
      const { name } = partsOf(id);
      if (original.overrides) original.overrides = objectOf(this.rows(FILED + name));
      if (edits[id] === AS_ORIGINAL) edits[id] = digest(unpackOriginal(original, rules.limits?.[name] ?? {}));
    }
    return { rules, edits, originals, ...(files && { files }) };
  }
}
