// Works out the next version of the rules from whole documents. With many overrides that is slow, so jobs.ts runs it.

import type { RulesDocument } from '../../core/rules/rules.js';
import { alike } from './alike.js';
import { afterEdit, type Layered, overFile } from './edits.js';
import { abridged, type Change, changesBetween, summary } from './layer.js';
import { checkWhole } from './parse.js';
import { type Patch, RuleTables } from './tables.js';

export interface Draft {
  readonly patch: Patch;
  /** Abridged. */
  readonly changes: readonly Change[];
  /** One line, for the history. */
  readonly what: string;
}

export interface FileInput {
  readonly stored: Patch;
  /** False for rules that have only stood in. */
  readonly numbered: boolean;
  /** The file's rules, as JSON. */
  readonly text: string;
  readonly files: Layered['files'];
  /** Its edits count in place of those stored. */
  readonly displaced: Layered | undefined;
  /** See `overFile`. */
  readonly earlier: RulesDocument[];
}

function draftOf(tables: RuleTables, next: Layered, changes: readonly Change[]): Draft {
  return { patch: tables.patchTo(RuleTables.of(next)), changes: changes.map(abridged), what: summary(changes) };
}

export function draftEdit({ stored, wanted }: { stored: Patch; wanted: object }): Draft {
  const tables = new RuleTables(stored);
  const [old, rules] = [tables.layered(), checkWhole(wanted)];
  const changes = changesBetween(old.rules, rules);
  return draftOf(tables, { ...old, ...afterEdit(old, rules, changes) }, changes);
}

/** Why a file cannot be in force under the edits that outlast it, if it cannot. */
export function clashOf({ rules, edits }: Layered): string | undefined {
  const ids = Object.keys(edits);
  try {
    if (ids.length > 0) checkWhole(rules);
    return undefined;
  } catch (error) {
    return `the file clashes with the edits of ${ids.slice(0, 10).join(', ')}: ${(error as Error).message}`;
  }
}

export function draftFile(input: FileInput): (Draft & { ended: string[] }) | { clash: string } {
  const tables = new RuleTables(input.stored);
  const old = tables.layered();
  const next = overFile(JSON.parse(input.text), input.displaced ?? old, () => input.earlier);
  const clash = clashOf(next);
  if (clash) return { clash };
  const changes = changesBetween(input.numbered ? old.rules : {}, next.rules);
  const ended = Object.keys(old.edits).filter((id) => !(id in next.edits));
  return { ...draftOf(tables, { ...next, files: input.files }, changes), ended };
}

/** Completes the notes on what release 0.1 has edited, from the file under the edits. */
export function draftOriginals({ stored, text }: Pick<FileInput, 'stored' | 'text'>): Patch {
  const tables = new RuleTables(stored);
  const old = tables.layered();
  const { originals } = overFile(JSON.parse(text), old, () => []);
  return alike(originals, old.originals) ? [] : tables.patchTo(RuleTables.of({ ...old, originals }));
}
