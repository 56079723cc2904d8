import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { counterId } from '../../core/limits/step.js';
import type { Timer } from '../../runtime/clock.js';
import type { Coordination } from './coordination.js';
import type { Peers, Topic } from './peers.js';
import { RecordQuota } from './record-quota.js';
import { decodeRecord, encodeRecord } from './records.js';
import type { ClusterView } from './view.js';

const SWEEP_MS = 1000;

interface Row<R> {
  record: R;
  /** What etcd holds. */
  stored: R | undefined;
  /** This node made the record, so it is the first to store it. */
  ours: boolean;
  saving: Promise<boolean> | undefined;
}

/**
 * Records that are the same on all nodes. A change goes to the other nodes directly and to etcd,
 * and the later of two records wins, so changes go on while etcd is down.
 */
export abstract class ReplicatedMap<R extends { readonly key: string }> extends EventEmitter<{
  change: [record: R, ours: boolean, before: R | undefined];
}> {
  protected readonly rows = new Map<string, Row<R>>();
  protected readonly quota = new RecordQuota(() => this.rules());
  private readonly unreadable = new Set<string>();
  private readonly sweeper: Timer;

  /** The topic is also the records' folder in etcd. */
  constructor(
    private readonly topic: Topic,
    protected readonly view: ClusterView,
    private readonly coordination: Coordination,
    private readonly peers: Peers,
    protected readonly log: Logger,
  ) {
    super();
    this.sweeper = view.localClock.every(SWEEP_MS, () => this.sweep());
    coordination.on('change', (key) => key.startsWith(`${topic}/`) && this.read(key));
    view.clock.on('step', (byMs) => this.redateAll(byMs));
  }

  /** The rules in force that can have records, by name. */
  protected abstract rules(): ReadonlyMap<string, unknown>;
  protected abstract ruleOf(record: R): string;
  /** What replaces a record that this node made before its clock stepped, if anything must. */
  protected abstract redate(record: R, byMs: number): R | undefined;
  /** Every node must pick the same of two. */
  protected abstract supersedes(record: R, other: R): boolean;
  /** Whether a record that supersedes `known` is a `change` to tell of. */
  protected abstract isNews(record: R, known: R): boolean;
  /** Whether one more row may be added for it. */
  protected abstract hasRoom(record: R): boolean;
  /** Whether the record no longer matters, and can be removed. */
  protected abstract isSpent(record: R, now: number): boolean;

  get records(): R[] {
    return [...this.rows.values()].map((row) => row.record);
  }

  /** Applies at once. Resolves to whether etcd has it yet. */
  async publish(record: R): Promise<boolean> {
    const id = this.idOf(record);
    if (!this.rows.has(id) && !this.hasRoom(record)) return false;
    const row = this.merge(record, true);
    this.peers.tell(this.topic, encodeRecord(record));
    await row.saving;
    return this.save(id, row);
  }

  /** Takes a record that another node sent. */
  hear(value: string): void {
    this.merge(decodeRecord<R>('a record', { value }), false);
  }

  /** Lets the writes under way finish. */
  async close(): Promise<void> {
    this.sweeper.cancel();
    await Promise.all([...this.rows.values()].map((row) => row.saving));
  }

  /** Resolves to whether every other node says that it has the record. */
  protected confirm(record: R): Promise<boolean> {
    return this.peers.confirm(this.topic, encodeRecord(record));
  }

  private idOf(record: R): string {
    return counterId(this.ruleOf(record), record.key);
  }

  /** After a clock step: shifts this node's records so that they last as long as before, and tells listeners again. */
  private redateAll(byMs: number): void {
    for (const row of this.rows.values()) {
      const before = row.record;
      const record = row.ours ? this.redate(before, byMs) : undefined;
      if (record) {
        row.record = record;
        this.peers.tell(this.topic, encodeRecord(record));
      }
      this.emit('change', row.record, false, before);
    }
  }

  private merge(record: R, ours: boolean): Row<R> {
    const id = this.idOf(record);
    const known = this.rows.get(id);
    if (known && !this.supersedes(record, known.record)) return known;
    const before = known?.record;
    const row = Object.assign(known ?? { stored: undefined, saving: undefined }, { record, ours });
    this.rows.set(id, row);
    if (!known) this.quota.count(this.ruleOf(record), record.key, 1);
    if (before === undefined || this.isNews(record, before)) this.emit('change', record, ours, before);
    return row;
  }

  private read(key: string): void {
    const id = key.slice(this.topic.length + 1);
    const entry = this.coordination.entries.get(key);
    this.unreadable.delete(id);
    if (entry === undefined) {
      const row = this.rows.get(id);
      if (row) row.stored = undefined;
      return;
    }
    try {
      const record = decodeRecord<R>(key, entry);
      const row = this.merge(record, false);
      row.stored = record;
      if (row.ours) this.save(id, row);
    } catch (error) {
      this.unreadable.add(id);
      this.log.error({ key, cause: (error as Error).message }, 'cannot read a stored record; leaving it as it is');
    }
  }

  private save(id: string, row: Row<R>): Promise<boolean> {
    if (row.stored && !this.supersedes(row.record, row.stored)) return Promise.resolve(true);
    row.saving ??= this.write(id, encodeRecord(row.record)).finally(() => {
      row.saving = undefined;
    });
    return row.saving;
  }

  private async write(id: string, value: string | undefined): Promise<boolean> {
    if (this.unreadable.has(id)) return false;
    const key = `${this.topic}/${id}`;
    const ifRevision = this.coordination.entries.get(key)?.revision ?? 0;
    return this.coordination.write({ key, value, ifRevision }).catch(() => false);
  }

  private drop(id: string, { record }: Row<R>): void {
    this.rows.delete(id);
    this.quota.count(this.ruleOf(record), record.key, -1);
  }

  /** Stores what etcd has missed, and removes what no longer matters. */
  private sweep(): void {
    const now = this.view.clock.now();
    for (const [id, row] of this.rows) {
      const spent = this.isSpent(row.record, now);
      if (!spent && row.stored && this.coordination.connected && !this.supersedes(row.record, row.stored)) continue;
      const responsible = row.ours || this.view.ownerOf(id) === undefined;
      if (spent && row.stored === undefined) this.drop(id, row);
      else if (responsible && spent) this.write(id, undefined);
      // Without etcd, only this brings the record to a node that missed it.
      else if (responsible && !this.coordination.connected) this.peers.tell(this.topic, encodeRecord(row.record));
      else if (responsible) this.save(id, row);
    }
  }
}
