import { once } from 'node:events';
import { WeirError } from '../../core/error.js';
import type { Coordination, Write } from '../cluster/coordination.js';
import {
  decodeRecord,
  encodeRecord,
  HISTORY,
  PARTS,
  PATCH_FORMAT,
  RULES,
  type RulesRecord,
  type RulesVersion,
} from '../cluster/records.js';
import {
  decodeVersion,
  digestOf,
  isWhole,
  packPatch,
  replay,
  type StoredVersion,
  versionOf,
} from '../cluster/stored-rules.js';
import type { ClusterView } from '../cluster/view.js';
import { changesBetween } from '../config/layer.js';
import { MAX_OVERRIDE_BYTES, MAX_RULES_BYTES, TOO_MANY_OVERRIDES } from '../config/parse.js';
import { type Patch, RuleTables } from '../config/tables.js';

/** Earlier versions that are kept. Every node holds them in memory. */
export const MAX_HISTORY = 50;
const MAX_HISTORY_LENGTH = 4 * 1024 * 1024;
/** How long this node's copy may take to show what etcd has. */
const CATCH_UP_MS = 2000;
/** An etcd value holds 1.5 MiB. */
const MAX_WHOLE_BYTES = 1.4 * 1024 * 1024;
/** With fewer than this, a patch would save little, so the rules are stored in the format that every release reads. */
const MANY_OVERRIDES = 32;
/** The rules are stored anew once they and their patches take this many times their own length, and `SHORTEST_LOG`. */
const MOST_GROWTH = 2.5;
const SHORTEST_LOG = 64 * 1024;
/** About what a record takes beside its patch. */
const RECORD_LENGTH = 300;
/** More than one, so that the removal of a long log catches up. */
const REMOVALS_A_CHANGE = 8;

/** The rules in force and their earlier versions. */
export class RuleHistory {
  constructor(
    private readonly view: ClusterView,
    private readonly coordination: Coordination,
  ) {}

  /** Of the stored record, for `replace`. */
  get revision(): number {
    return this.coordination.entries.get(RULES)?.revision ?? 0;
  }

  /** A node of release 0.1 is a member, and cannot read the rules as they are stored. */
  get unreadByFirstRelease(): boolean {
    return this.view.hasFirstRelease && this.stored !== undefined && !isWhole(this.stored);
  }

  /** The one in force comes first. Those in a newer format are left out. */
  versions(): RulesVersion[] {
    return [this.view.rulesVersion, ...this.earlier().map(versionOf)];
  }

  /** Undefined if that version is no longer kept. */
  tablesOf(version: number): RuleTables | undefined {
    if (version === this.view.rulesVersion.version) return this.view.ruleTables;
    const record = this.earlier().find((each) => each.version === version);
    return record && replay(record, this.coordination.entries);
  }

  /** The ids of the rules that a version changed. The one before it must be kept too. */
  changedBy({ version, changed }: RulesVersion): readonly string[] {
    const records = [version - 1, version].map((at) =>
      at === this.view.rulesVersion.version ? this.view.storedRules : this.recordOf(at),
    );
    if (changed && !records.every((record) => record && isWhole(record))) return changed;
    const [before, after] = records.map((record) => {
      if (record === undefined) return {};
      return isWhole(record) ? record.rules : replay(record, this.coordination.entries).document();
    });
    return changesBetween(before!, after!).map(({ id }) => id);
  }

  /** The earlier versions that are stored whole, the latest first. */
  wholeRecords(): RulesRecord[] {
    return this.earlier().filter(isWhole);
  }

  /**
   * The last version of this file, if a leader of release 0.1 has just put its own over it. That release ends the edits
   * of every rule that differs, so they are taken from here.
   */
  displaced(file: string): RulesRecord | undefined {
    const entry = this.coordination.entries.get(RULES);
    if (entry === undefined) return undefined;
    const { source, rules, originals, version = 0 } = decodeRecord<Partial<RulesRecord>>(RULES, entry, PATCH_FORMAT);
    if (source !== 'file' || rules === undefined || originals !== undefined) return undefined;
    const before = this.recordOf(version - 1);
    return before?.file === file ? { ...before, ...replay(before, this.coordination.entries).layered() } : undefined;
  }

  /**
   * Stores the rules in force with a patch applied. False if the stored record is no longer at `ifRevision`. If it
   * rejects, it may have been replaced or not.
   */
  async replace(
    patch: Patch,
    next: RulesVersion,
    terms: Pick<Write, 'durable'> & { ifRevision: number },
  ): Promise<boolean> {
    const { coordination, view } = this;
    if (this.revision !== terms.ifRevision) return false;
    const old = view.rulesVersion;
    const kept = next.version > old.version && old.version > 0;
    const before = kept ? (coordination.entries.get(RULES)?.value ?? this.whole([], old)) : undefined;
    const { value, parts } = await this.encode(patch, next);
    for (const [key, part] of parts) await coordination.write({ key, value: part });
    // The old version goes first, since the next may be a patch on it.
    if (before !== undefined && !(await this.keep(HISTORY + old.version, before, terms.ifRevision))) return false;
    if (!(await coordination.write({ key: RULES, value, ...terms }))) return false;
    if (kept) await this.prune(parts.size > 0, terms.ifRevision).catch(() => {});
    return true;
  }

  /** Swaps the record for itself, which shows that this node's copy is current. */
  async confirm(ifRevision: number): Promise<boolean> {
    const value = this.coordination.entries.get(RULES)?.value;
    if (value === undefined) return this.replace([], this.view.rulesVersion, { ifRevision });
    return this.coordination.write({ key: RULES, value, ifRevision });
  }

  /** The rules in force with a patch applied, in format 1. Undefined if they do not fit. */
  whole(patch: Patch, version: RulesVersion): string | undefined {
    if (this.view.ruleTables.sizeAfter(patch).bytes > MAX_RULES_BYTES) return undefined;
    const layered = new RuleTables(this.view.ruleTables.snapshotAfter(patch)).layered();
    if (Buffer.byteLength(JSON.stringify(layered.rules)) > MAX_RULES_BYTES) return undefined;
    // Originals that do not fit are left out, and `overFile` then looks elsewhere.
    const values = [layered.originals, {}].map((originals) => encodeRecord({ ...layered, originals, ...version }));
    return values.find((value) => Buffer.byteLength(value) <= MAX_WHOLE_BYTES);
  }

  /** Waits a short while for this node's copy of etcd. */
  async until(holds: () => boolean): Promise<boolean> {
    if (holds()) return true;
    const signal = AbortSignal.timeout(CATCH_UP_MS);
    while (!holds() && !signal.aborted) await once(this.coordination, 'change', { signal }).catch(() => {});
    return holds();
  }

  private get stored(): StoredVersion | undefined {
    return this.coordination.entries.has(RULES) ? this.view.storedRules : undefined;
  }

  /** It reads the view only before its first `await`. */
  private async encode(patch: Patch, next: RulesVersion): Promise<{ value: string; parts: Map<string, string> }> {
    const { view, stored } = this;
    const { count, bytes } = view.ruleTables.sizeAfter(patch);
    if (bytes > MAX_OVERRIDE_BYTES) throw new WeirError('invalid-rules', TOO_MANY_OVERRIDES);
    const whole = count < MANY_OVERRIDES || view.hasFirstRelease ? this.whole(patch, next) : undefined;
    if (whole !== undefined) return { value: whole, parts: new Map() };
    if (view.hasFirstRelease && stored && isWhole(stored)) {
      const cause = `the rules would take more than ${MAX_RULES_BYTES} bytes, which a node of release 0.1 cannot hold`;
      throw new WeirError('not-stored', `${cause}; upgrade every node first. Nothing was changed`);
    }
    const last = this.coordination.entries.get(RULES)?.value ?? '';
    const log = stored && (isWhole(stored) ? { base: stored.version, baseLength: last.length, logLength: 0 } : stored);
    const length = lengthOfPatch(patch) + RECORD_LENGTH;
    // A long patch counts twice, so that it does not leave the work of storing all anew to the next short one.
    const fits =
      log && log.base > 0 && log.baseLength + log.logLength + 2 * length < MOST_GROWTH * bytes + SHORTEST_LOG;
    const follows = fits && next.version > stored.version;
    const place = follows
      ? { after: digestOf(last), base: log.base, baseLength: log.baseLength, logLength: log.logLength + length }
      : { base: next.version, baseLength: bytes, logLength: 0 };
    const { fields, parts } = await packPatch(next.version, follows ? patch : view.ruleTables.snapshotAfter(patch));
    return { value: encodeRecord({ ...next, ...place, ...fields }, PATCH_FORMAT), parts };
  }

  /** A version may be stored again in another form, so a node whose copy is behind must not write over the later one. */
  private async keep(key: string, value: string, rulesRevision: number): Promise<boolean> {
    const { entries } = this.coordination;
    while (this.revision === rulesRevision) {
      const ifRevision = entries.get(key)?.revision ?? 0;
      if (entries.get(key)?.value === value || (await this.coordination.write({ key, value, ifRevision }))) return true;
      if (!(await this.until(() => (entries.get(key)?.revision ?? 0) !== ifRevision))) break;
    }
    return false;
  }

  private recordOf(version: number): StoredVersion | undefined {
    const entry = this.coordination.entries.get(HISTORY + version);
    try {
      return entry && decodeVersion(HISTORY + version, entry);
    } catch {
      return undefined;
    }
  }

  /** The versions that are offered, the latest first. Those that they build on are stored too. */
  private earlier(): StoredVersion[] {
    const { version } = this.view.rulesVersion;
    const records: StoredVersion[] = [];
    let base = baseOf(this.view.storedRules);
    let length = 0;
    for (let at = version - 1; at >= version - MAX_HISTORY && at > 0; at--) {
      const record = this.recordOf(at);
      if (record === undefined) continue;
      if (baseOf(record) !== base) {
        if (length > MAX_HISTORY_LENGTH) break;
        length += this.lengthOf(record);
        base = baseOf(record);
      }
      // Release 0.1 removes old records, without knowing what builds on them.
      if (this.coordination.entries.has(HISTORY + base)) records.push(record);
    }
    return records;
  }

  /** About what a version takes, with all that it builds on. */
  private lengthOf(record: StoredVersion): number {
    if (isWhole(record)) return this.coordination.entries.get(HISTORY + record.version)!.value.length;
    return record.baseLength + record.logLength;
  }

  /** What this misses, a later change removes. */
  private async prune(wroteParts: boolean, replaced: number): Promise<void> {
    const { coordination, view } = this;
    if (!(await this.until(() => this.revision !== replaced)) || view.unreadable.has(RULES)) return;
    const floor = Math.min(...[view.storedRules, ...this.earlier()].map(baseOf));
    // Most changes leave nothing to remove, and need not look through every key.
    if (!wroteParts && !coordination.entries.has(HISTORY + (floor - 1))) return;
    const keys = [...coordination.entries.keys()];
    const numberIn = (key: string): number => Number.parseInt(key.slice(key.indexOf('/') + 1), 10);
    const spent = keys
      .filter((key) => key.startsWith(HISTORY) && numberIn(key) < floor)
      .sort((a, b) => numberIn(a) - numberIn(b));
    const readable: string[] = [];
    for (const key of spent)
      if (readable.length < REMOVALS_A_CHANGE && this.recordOf(numberIn(key))) readable.push(key);
    const { version } = view.rulesVersion;
    const isUnused = (key: string): boolean => {
      const at = numberIn(key);
      if (at < floor || at >= version) return at < floor;
      // Left by a write that lost its swap.
      const record = this.recordOf(at);
      return record !== undefined && (isWhole(record) || !key.startsWith(`${PARTS}${record.parts?.id}/`));
    };
    const parts = keys.filter((key) => key.startsWith(PARTS) && isUnused(key));
    await Promise.all([...readable, ...parts].map((key) => coordination.write({ key, value: undefined })));
  }
}

function lengthOfPatch(patch: Patch): number {
  let length = 0;
  for (const [, rows] of patch) for (const [key, value] of rows) length += key.length + (value?.length ?? 0);
  return length;
}

function baseOf(record: StoredVersion): number {
  return isWhole(record) ? record.version : record.base;
}
