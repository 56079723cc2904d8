import type { Coordination } from '../cluster/coordination.js';
import { encodeRecord, type FileKind, type Member, ROLLOUTS, type RolloutRecord } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';

/** A superseded file returns once every node has had it for so long, as after a deploy is rolled back. */
export const UNANIMOUS_MS = 60_000;
/** A file older than these counts as new. */
const MAX_SUPERSEDED = 256;

/** Whether a member was given a file of this kind. Release 0.1 says no more than that. */
export function hasFile(member: Member, kind: FileKind): boolean {
  return Boolean(kind === 'rules' ? member.hasRules : member.hasEnvoy);
}

/**
 * Decides whether this node's file, of rules or of Envoy's config, is the one that the cluster should have in force.
 * Files go by their digests. The choice is a record of its own, which any node changes by a compare-and-swap.
 */
export class Rollout {
  /** This node's. */
  file: string | undefined;
  /** What it had before, until the change has been judged. */
  private changedFrom: string | undefined;
  private unanimousSince: number | undefined;
  /** This node's last write, while its copy of etcd is still at the revision before it. */
  private written: RolloutRecord | undefined;
  private readonly key: string;

  /** `inForce` gives the digest of the file that is stored, if one is. */
  constructor(
    readonly kind: FileKind,
    private readonly view: ClusterView,
    private readonly coordination: Coordination,
    private readonly inForce: () => string | undefined,
  ) {
    this.key = ROLLOUTS + kind;
    coordination.on('change', (key) => {
      if (key === this.key) this.written = undefined;
    });
  }

  /** Whether this node's file should be in force. */
  get chosen(): boolean {
    return this.file !== undefined && this.record?.file === this.file && !this.view.unreadable.has(this.key);
  }

  /** Chosen, and not in force yet. */
  get pending(): boolean {
    return this.chosen && this.inForce() !== this.file;
  }

  /** Whether a node that has this file is out of step: the file is neither in force nor about to be. */
  differs(file: string | undefined): boolean {
    const inForce = this.inForce();
    return file !== undefined && inForce !== undefined && file !== inForce && file !== this.record?.file;
  }

  /** `reworded` if the file's text has changed, even if it means the same. */
  offer(file: string, reworded: boolean = false): void {
    if (file === this.file && !reworded) return;
    this.changedFrom = this.file;
    this.file = file;
    this.unanimousSince = undefined;
  }

  /** Call often, also while etcd is down: time in which other nodes cannot be seen does not count. */
  observe(): void {
    const { view, kind, file } = this;
    const { connected } = this.coordination;
    if (!connected) this.written = undefined;
    const agree = view.others.every((member) => !hasFile(member, kind) || member.files?.[kind] === file);
    // Not while it is chosen: a node may store its choice of a new file before it says that it has one.
    if (agree && connected && view.members.has(view.id) && !this.chosen)
      this.unanimousSince ??= this.view.localClock.now();
    else this.unanimousSince = undefined;
  }

  /** Stores the choice that is due, if any. */
  async choose(): Promise<void> {
    const { file, changedFrom, revision, key } = this;
    if (file === undefined || this.view.unreadable.has(key) || this.written) return;
    const known = this.withInForce(this.record);
    const record = known === undefined || this.replaces(file, known) ? succeed(known, file) : known;
    const value = encodeRecord(record);
    if (value !== this.coordination.entries.get(key)?.value) {
      if (!(await this.coordination.write({ key, value, ifRevision: revision }))) return;
      if (this.revision === revision) this.written = record;
    }
    if (file === this.file && changedFrom === this.changedFrom) this.changedFrom = undefined;
  }

  private get revision(): number {
    return this.coordination.entries.get(this.key)?.revision ?? 0;
  }

  private get record(): RolloutRecord | undefined {
    return this.written ?? this.view.rollouts.get(this.key);
  }

  /** A file in force that nobody chose was published by release 0.1, and counts as a new one. */
  private withInForce(record: RolloutRecord | undefined): RolloutRecord | undefined {
    const file = this.inForce();
    return file === undefined || file === record?.file || record?.superseded.includes(file)
      ? record
      : succeed(record, file);
  }

  private replaces(file: string, { superseded, file: chosen }: RolloutRecord): boolean {
    if (file === chosen) return false;
    const place = superseded.indexOf(file);
    if (place < 0 || this.view.alone) return true;
    // A node that goes from an older file to this one is only catching up, as when a ConfigMap reaches it late.
    if (this.changedFrom !== undefined && !superseded.slice(0, place).includes(this.changedFrom)) return true;
    return this.unanimousSince !== undefined && this.view.localClock.now() - this.unanimousSince >= UNANIMOUS_MS;
  }
}

function succeed(old: RolloutRecord | undefined, file: string): RolloutRecord {
  const earlier = old ? [...old.superseded, old.file] : [];
  return { file, superseded: earlier.filter((each) => each !== file).slice(-MAX_SUPERSEDED) };
}
