// Edits as a layer over the rules file. The rules in force are stored whole, with a note for each edited rule of
// what the file said of it, so one compare-and-swap covers both and the file itself need not be stored.
import type { RuleSpec, RulesDocument } from '../../core/rules/rules.js';
import { type Change, digest, partsOf, rulesById, withRules } from './layer.js';
import { likelyOriginals, mergeBlindly, mergeLimit, type Original, packOriginal, unpackOriginal } from './overrides.js';

const NOT_IN_FILE = digest(undefined);

/** What is kept of one file of a rules folder. */
export interface FileNote {
  readonly digest: string;
  readonly ids: readonly string[];
}

export interface Layered {
  readonly rules: RulesDocument;
  /** By the id of each edited rule, the digest of the file's version of it. */
  readonly edits: Readonly<Record<string, string>>;
  /**
   * That version itself, if the file has one. Release 0.1 stores none, and leaves these stale when it edits, so one
   * counts only if it fits the digest.
   */
  readonly originals: Readonly<Record<string, Original>>;
  /** For rules from a folder, by each file's name. */
  readonly files?: Readonly<Record<string, FileNote>> | undefined;
}

function isLimit(id: string, spec: unknown): spec is RuleSpec {
  return spec !== undefined && partsOf(id).section === 'limits';
}

export function lacksOriginals({ edits, originals }: Pick<Layered, 'edits' | 'originals'>): boolean {
  return Object.entries(edits).some(([id, was]) => was !== NOT_IN_FILE && !(id in originals));
}

/** Without the originals that release 0.1 has left stale. */
export function withTrueOriginals(layered: Layered): Layered {
  const inForce = rulesById(layered.rules);
  const originals = Object.entries(layered.originals).filter(
    ([id, original]) => digest(unpackOriginal(original, inForce.get(id) ?? {})) === layered.edits[id],
  );
  return { ...layered, originals: Object.fromEntries(originals) };
}

/** The file's rules by id. One whose original is not known is given as it is in force. */
export function fileUnder({ rules, originals }: Layered): Map<string, unknown> {
  const byId = rulesById(rules);
  for (const [id, original] of Object.entries(originals)) byId.set(id, unpackOriginal(original, byId.get(id) ?? {}));
  return byId;
}

/** `rules` came from `old` by the `changes`. A rule that is put back as the file has it is no longer edited. */
export function afterEdit(old: Layered, rules: RulesDocument, changes: readonly Change[]): Layered {
  const [edits, originals] = [{ ...old.edits }, { ...old.originals }];
  for (const { id, before, after } of changes) {
    const packed = originals[id];
    const inFile = id in edits ? packed && unpackOriginal(packed, (before ?? {}) as RuleSpec) : before;
    edits[id] ??= digest(before);
    delete originals[id];
    if (edits[id] === digest(after)) delete edits[id];
    else if (inFile) originals[id] = packOriginal(inFile, (after ?? {}) as RuleSpec);
  }
  return { rules, edits, originals };
}

/** Where the old file's version of a limit may be found, the surest first. */
function* originalsOf(
  id: string,
  { originals }: Layered,
  inForce: RuleSpec,
  next: RuleSpec,
  earlier: () => RulesDocument[],
): Generator<RuleSpec | undefined> {
  if (originals[id]) yield unpackOriginal(originals[id], inForce);
  yield undefined;
  yield* likelyOriginals(inForce, next);
  for (const rules of earlier()) yield rules.limits?.[partsOf(id).name];
}

/**
 * A file under the edits of the parts that it has not changed. With any edits left, it is yet to be checked.
 * `earlier` gives past rules, for a record that lacks its originals.
 */
export function overFile(file: RulesDocument, old: Layered, earlier: () => RulesDocument[]): Layered {
  const [inFile, inForce] = [rulesById(file), rulesById(old.rules)];
  const merge = (id: string, current: unknown, next: unknown): unknown => {
    if (!isLimit(id, current) || !isLimit(id, next)) return next;
    for (const original of originalsOf(id, old, current, next, earlier)) {
      if (digest(original) === old.edits[id]) return mergeLimit(original, current, next);
    }
    return mergeBlindly(current, next);
  };
  const edits: Record<string, string> = {};
  const originals: Record<string, Original> = {};
  const kept: [string, unknown][] = [];
  for (const [id, was] of Object.entries(old.edits)) {
    const next = inFile.get(id);
    const now = digest(next);
    const spec = now === was ? inForce.get(id) : merge(id, inForce.get(id), next);
    if (digest(spec) === now) continue;
    kept.push([id, spec]);
    edits[id] = now;
    if (next) originals[id] = packOriginal(next, (spec ?? {}) as RuleSpec);
  }
  return { rules: kept.length > 0 ? withRules(file, kept) : file, edits, originals };
}
