// A limit is edited in parts: its own fields are one, and each override is another. To tell which parts a new file
// has changed, the old file's version of the limit must be known.

import type { RuleSpec } from '../../core/rules/rules.js';
import { alike } from './alike.js';

type Overrides = Map<string, NonNullable<RuleSpec['overrides']>[string]>;

/**
 * The file's version of a rule. A limit's lacks the overrides that are in force just as the file has them, and has null
 * for each one in force that the file lacks, unless the file has none at all.
 */
export type Original = Omit<RuleSpec, 'overrides'> & { overrides?: Record<string, object | null> };

function overridesOf(rule: RuleSpec | undefined): Overrides {
  return new Map(Object.entries(rule?.overrides ?? {}));
}

export function withOverrides({ overrides: _, ...fields }: Original, overrides?: Overrides): RuleSpec {
  return overrides ? { ...fields, overrides: Object.fromEntries(overrides) } : fields;
}

function only(overrides: Overrides, holds: (key: string) => boolean): Overrides {
  return new Map([...overrides].filter(([key]) => holds(key)));
}

export function packOriginal(inFile: RuleSpec, inForce: RuleSpec): Original {
  if (inFile.overrides === undefined) return inFile;
  const [filed, current] = [overridesOf(inFile), overridesOf(inForce)];
  const differing = only(filed, (key) => !alike(filed.get(key), current.get(key)));
  const added = [...current.keys()].filter((key) => !filed.has(key)).map((key) => [key, null]);
  return { ...inFile, overrides: Object.fromEntries([...differing, ...added]) };
}

export function unpackOriginal(original: Original, inForce: RuleSpec): RuleSpec {
  if (original.overrides === undefined) return original as RuleSpec;
  const overrides = overridesOf(inForce);
  for (const [key, override] of Object.entries(original.overrides)) {
    if (override === null) overrides.delete(key);
    else overrides.set(key, override);
  }
  return withOverrides(original, overrides);
}

/** What an old file may have said of a limit, going by the limit in force and the new file. */
export function* likelyOriginals(inForce: RuleSpec, next: RuleSpec): Generator<RuleSpec> {
  const [current, filed] = [overridesOf(inForce), overridesOf(next)];
  const inBoth = only(current, (key) => filed.has(key));
  const unchanged = only(inBoth, (key) => alike(filed.get(key), current.get(key)));
  for (const fields of [inForce, next]) {
    for (const overrides of [undefined, filed, current, inBoth, unchanged]) yield withOverrides(fields, overrides);
  }
}

/** For an old file of which nothing is known: the new one's fields apply, and every override in force stays. */
export function mergeBlindly(inForce: RuleSpec, next: RuleSpec): RuleSpec {
  const overrides = new Map([...overridesOf(next), ...overridesOf(inForce)]);
  return overrides.size > 0 ? withOverrides(next, overrides) : next;
}

/** Each part that the file has changed from `old` to `next` is the file's. The others stay as they are in force. */
export function mergeLimit(old: RuleSpec | undefined, inForce: RuleSpec, next: RuleSpec): RuleSpec {
  const [before, after, merged] = [overridesOf(old), overridesOf(next), overridesOf(inForce)];
  for (const key of before.keys()) if (!after.has(key)) merged.delete(key);
  for (const [key, override] of after) if (!alike(override, before.get(key))) merged.set(key, override);
  const fields = old && alike(withOverrides(old), withOverrides(next)) ? inForce : next;
  const emptyInFile = next.overrides !== undefined && after.size === 0;
  return withOverrides(fields, merged.size > 0 || emptyInFile ? merged : undefined);
}
