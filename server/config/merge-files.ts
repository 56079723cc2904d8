// The files of a rules folder as one document. A file that cannot be taken counts as it did when it was last good.
import type { RulesDocument } from '../../core/rules/rules.js';
import { checkReferences, checkSections } from '../../core/rules/schema/document.js';
import { clashOf } from './drafts.js';
import { type FileNote, fileUnder, type Layered, overFile } from './edits.js';
import { digest, idOf, rulesById, type Section, withRules } from './layer.js';
import { parseDocument, sizeFault } from './parse.js';
import { type Patch, RuleTables } from './tables.js';

/** As it was read: its rules as JSON, or why it cannot be read. */
export type FolderFile = { readonly name: string } & ({ readonly json: string } | { readonly fault: string });

export interface MergeInput {
  /** Leads each file's name in a message. */
  readonly prefix: string;
  readonly files: readonly FolderFile[];
  /** The rules in force, if any are stored. */
  readonly stored: Patch | undefined;
}

export interface Merged {
  /** The rules as JSON. */
  readonly text: string;
  readonly digest: string;
  readonly files: Record<string, FileNote>;
  readonly faults: string[];
  /** A file was refused for the sake of an edit, so it may do once that is undone. */
  readonly clashed: boolean;
}

interface Version {
  readonly digest: string;
  readonly rules: ReadonlyMap<string, unknown>;
}
type Versions = ReadonlyMap<string, Version>;

interface Fault {
  readonly message: string;
  /** The files in which it shows. */
  readonly files: readonly string[];
  readonly clash?: boolean;
}

/** It may name rules of other files, so references are checked later. */
export function parseFolderFile(text: string, name: string): RulesDocument {
  return parseDocument(text, name, checkSections);
}

function inOrder(versions: Versions): [string, Version][] {
  return [...versions].sort(([a], [b]) => (a < b ? -1 : 1));
}

function documentOf(versions: Versions): RulesDocument {
  return withRules(
    {},
    inOrder(versions).flatMap(([, { rules }]) => [...rules]),
  );
}

/** The files in force, as they were before any edits. */
function lastGood(stored: Layered | undefined): Versions {
  const rules = stored?.files ? fileUnder(stored) : new Map<string, unknown>();
  const versions = Object.entries(stored?.files ?? {}).map(([name, note]): [string, Version] => [
    name,
    { digest: note.digest, rules: new Map(note.ids.map((id) => [id, rules.get(id)])) },
  ]);
  return new Map(versions);
}

function faultsOf(versions: Versions, prefix: string, stored: Layered | undefined): Fault[] {
  const faults: Fault[] = [];
  const owners = new Map<string, string>();
  for (const [name, { rules }] of inOrder(versions)) {
    for (const id of rules.keys()) {
      const first = owners.get(id);
      if (first === undefined) owners.set(id, name);
      else faults.push({ files: [first, name], message: `${id} is in both ${prefix}${first} and ${prefix}${name}` });
    }
  }
  if (faults.length > 0) return faults;
  const document = documentOf(versions);
  checkReferences(document, (path, message) => {
    const name = owners.get(idOf(path[0] as Section, path[1]!))!;
    faults.push({ files: [name], message: `${path.join('.')} ${message} (${prefix}${name})` });
  });
  const size = sizeFault(document);
  if (size) faults.push({ files: [], message: size });
  const clash = faults.length === 0 && stored && clashOf(overFile(document, stored, () => []));
  return clash ? [{ files: [], message: clash, clash: true }] : faults;
}

function withFiles(versions: Versions, from: Versions, names: readonly string[]): Versions {
  const result = new Map(versions);
  for (const name of names) {
    if (from.has(name)) result.set(name, from.get(name)!);
    else result.delete(name);
  }
  return result;
}

export function mergeFiles({ prefix, files, stored: patch }: MergeInput): Merged {
  const stored = patch && new RuleTables(patch).layered();
  const good = lastGood(stored);
  const faults: string[] = [];
  const read = new Map<string, Version>();
  for (const file of files) {
    if ('json' in file) read.set(file.name, { digest: digest(file.json), rules: rulesById(JSON.parse(file.json)) });
    else faults.push(file.fault);
  }
  const unread = files.filter((file) => 'fault' in file).map(({ name }) => name);
  let versions = withFiles(read, good, unread);
  let clashed = false;
  // All changes are tried together, since one may need another, as when a rule moves between two files.
  for (;;) {
    const [fault] = faultsOf(versions, prefix, stored);
    const names = [...new Set([...versions.keys(), ...good.keys()])];
    const changed = names.filter((name) => versions.get(name)?.digest !== good.get(name)?.digest);
    if (fault === undefined || changed.length === 0) break;
    const cures = (name: string): boolean => {
      const left = faultsOf(withFiles(versions, good, [name]), prefix, stored);
      // A later kind of check is not made while an earlier one fails, so it would only seem to pass.
      const hidden = left.some((each) => each.files.length > fault.files.length);
      return !hidden && left.every(({ message }) => message !== fault.message);
    };
    const [near, far] = [true, false].map((is) => changed.filter((name) => fault.files.includes(name) === is));
    const suspects = near!.filter(cures);
    const culprits = suspects.length > 0 ? suspects : far!.filter(cures);
    const refused = [culprits, near!, changed].find((each) => each.length > 0)!;
    faults.push(`${refused.map((name) => prefix + name).join(', ')}: ${fault.message}`);
    clashed ||= fault.clash === true;
    versions = withFiles(versions, good, refused);
  }
  const notes = inOrder(versions).map(([name, { digest, rules }]) => [name, { digest, ids: [...rules.keys()] }]);
  return {
    text: JSON.stringify(documentOf(versions)),
    // Of the files' digests, so that it is the same on a node that has only the stored rules of a bad file.
    digest: digest(notes),
    files: Object.fromEntries(notes),
    faults,
    clashed,
  };
}
