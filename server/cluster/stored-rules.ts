// How a version of the rules is stored. Format 1 is one record that holds them whole. Format 2 is a patch, on the
// version before it or on nothing; a long one is compressed and cut into parts, which are records of their own.

import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { deflate, inflateSync } from 'node:zlib';
import { withTrueOriginals } from '../config/edits.js';
import { type Patch, RuleTables } from '../config/tables.js';
import { sha256 } from '../support/sha256.js';
import type { Entry } from './coordination.js';
import {
  decodeRecord,
  encodeRecord,
  HISTORY,
  PARTS,
  PATCH_FORMAT,
  type RulesRecord,
  type RulesVersion,
  UNNUMBERED,
} from './records.js';

const LONGEST_INLINE = 8 * 1024;
/** A request to etcd holds 1.5 MiB. */
const PART_LENGTH = 512 * 1024;

export interface PatchRecord extends RulesVersion {
  /** The digest of the version that it patches. Absent if the patch makes the rules from nothing. */
  readonly after?: string;
  /** The last version that is stored whole. The history keeps every version from there on. */
  readonly base: number;
  /** About the length of that version, and of the patches since, this one included. */
  readonly baseLength: number;
  readonly logLength: number;
  readonly patch?: Patch;
  readonly parts?: { readonly id: string; readonly count: number };
}

export type StoredVersion = RulesRecord | PatchRecord;
type Entries = ReadonlyMap<string, Entry>;

export const isWhole = (record: StoredVersion): record is RulesRecord => 'rules' in record;

export function digestOf(value: string): string {
  return sha256(value, 16);
}

export function decodeVersion(key: string, entry: Pick<Entry, 'value'>): StoredVersion {
  const record = decodeRecord<Partial<StoredVersion>>(key, entry, PATCH_FORMAT);
  if ('rules' in record) return { ...UNNUMBERED, ...record } as RulesRecord;
  if ('base' in record) return record as PatchRecord;
  throw new Error(`${key} holds no rules`);
}

export function versionOf({ version, file, at, source, who, what, changed }: RulesVersion): RulesVersion {
  return { version, file, at, source, who, what, changed };
}

function partKeysOf({ parts }: Pick<PatchRecord, 'parts'>): string[] {
  return Array.from({ length: parts?.count ?? 0 }, (_, i) => `${PARTS}${parts!.id}/${i}`);
}

/** The fields that hold a patch in its record, and by their keys the parts to store before it. */
export async function packPatch(
  version: number,
  patch: Patch,
): Promise<{ fields: Pick<PatchRecord, 'patch' | 'parts'>; parts: Map<string, string> }> {
  const text = JSON.stringify(patch);
  if (text.length <= LONGEST_INLINE) return { fields: { patch }, parts: new Map() };
  const packed = (await promisify(deflate)(text, { level: 1 })).toString('base64');
  // Two nodes may each try to store this version.
  const fields = { parts: { id: `${version}-${randomUUID()}`, count: Math.ceil(packed.length / PART_LENGTH) } };
  const partAt = (i: number): string =>
    encodeRecord({ text: packed.slice(i * PART_LENGTH, (i + 1) * PART_LENGTH) }, PATCH_FORMAT);
  return { fields, parts: new Map(partKeysOf(fields).map((key, i) => [key, partAt(i)])) };
}

function need(entries: Entries, key: string): Entry {
  const entry = entries.get(key);
  if (entry === undefined) throw new Error(`the rules build on ${key}, which is missing`);
  return entry;
}

export function patchOf(record: PatchRecord, entries: Entries): Patch {
  if (record.patch) return record.patch;
  const texts = partKeysOf(record).map(
    (key) => decodeRecord<{ text: string }>(key, need(entries, key), PATCH_FORMAT).text,
  );
  return JSON.parse(inflateSync(Buffer.from(texts.join(''), 'base64')).toString());
}

/** The rules of a version, from the last whole one and the patches since. */
export function replay(last: StoredVersion, entries: Entries): RuleTables {
  const log: PatchRecord[] = [];
  let record: StoredVersion | undefined = last;
  while (record && !isWhole(record)) {
    log.push(record);
    const key: string = HISTORY + (record.version - 1);
    const entry: Entry | undefined = record.after === undefined ? undefined : need(entries, key);
    if (entry && digestOf(entry.value) !== record.after) throw new Error(`the rules build on another ${key}`);
    record = entry && decodeVersion(key, entry);
  }
  const tables = record ? RuleTables.of(withTrueOriginals(record)) : new RuleTables();
  for (const each of log.reverse()) tables.apply(patchOf(each, entries));
  return tables;
}
