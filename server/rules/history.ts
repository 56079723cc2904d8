import type { Coordination, Write } from '../cluster/coordination.js';
import { decodeRecord, encodeRecord, HISTORY, RULES, type RulesRecord, UNNUMBERED } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';

/** Earlier versions that are kept. Every node holds them in memory. */
export const MAX_HISTORY = 50;
const MAX_HISTORY_LENGTH = 4 * 1024 * 1024;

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

  /** The one in force comes first. Those in a newer format are left out. */
  versions(): RulesRecord[] {
    const current = this.view.rulesRecord;
    return [current, ...this.earlier().filter(({ version }) => version < current.version)];
  }

  /**
   * The last version of this file, if a leader of release 0.1 has just put its own over it. That release ends the edits
   * of every rule that differs, so they are taken from here.
   */
  displaced(file: string): RulesRecord | undefined {
    const entry = this.coordination.entries.get(RULES);
    if (entry === undefined) return undefined;
    const { source, originals, version = 0 } = decodeRecord<Partial<RulesRecord>>(RULES, entry);
    if (source !== 'file' || originals !== undefined) return undefined;
    const before = this.earlier().find((record) => record.version === version - 1);
    return before?.file === file ? { ...UNNUMBERED, ...before } : undefined;
  }

  /** False if the stored record is no longer at `ifRevision`. If it rejects, it may have been replaced or not. */
  async replace(
    old: RulesRecord,
    next: RulesRecord,
    terms: Pick<Write, 'durable'> & { ifRevision: number },
  ): Promise<boolean> {
    const { coordination } = this;
    // Two versions may not fit in one request to etcd. The old one goes first, so that a crash leaves no gap.
    const kept = next.version > old.version && old.version > 0;
    if (kept) await coordination.write({ key: HISTORY + old.version, value: encodeRecord(old) });
    if (!(await coordination.write({ key: RULES, value: encodeRecord(next), ...terms }))) return false;
    if (kept) await this.prune().catch(() => {});
    return true;
  }

  private earlier(): RulesRecord[] {
    const records = [...this.coordination.entries].flatMap(([key, entry]) => {
      try {
        return key.startsWith(HISTORY) ? [decodeRecord<RulesRecord>(key, entry)] : [];
      } catch {
        return [];
      }
    });
    return records.sort((a, b) => b.version - a.version);
  }

  /** What this misses, the next change removes. */
  private async prune(): Promise<void> {
    let length = 0;
    const keys = this.earlier().map(({ version }) => HISTORY + version);
    const spent = keys.filter((key, i) => {
      length += this.coordination.entries.get(key)!.value.length;
      return i >= MAX_HISTORY || length > MAX_HISTORY_LENGTH;
    });
    for (const key of spent) await this.coordination.write({ key, value: undefined });
  }
}
