import type { Logger } from 'pino';
import { expiryOf, nameOf, type RecordKind, type SummaryRecord, startOf } from './records.js';
import { type HistoryStore, NewerFormat, update } from './store.js';
import type { Summary } from './summary.js';

/** More nodes than write in one hour, restarts included. */
const MOST_RECEIPTS = 128;
/** One bad record holds back no other, and a store that is down is not asked for each. */
const MOST_FAILURES = 3;

/** What this node has yet to add to one record. */
interface Pending {
  readonly kind: RecordKind;
  readonly start: number;
  /** It may be in the record already, so it must not change until the record's receipt says. */
  sent?: { readonly sequence: number; readonly saved: unknown } | undefined;
  unsent?: Summary | undefined;
}

/** Adds a node's summaries to the records that all nodes share: each once, however often a write must be tried. */
export class HistoryWriter {
  private readonly pending = new Map<string, Pending>();
  private sequence = 0;
  private running: Promise<unknown> = Promise.resolve();
  private next: Promise<boolean> | undefined;
  private fault: string | undefined;

  constructor(
    private readonly store: HistoryStore,
    private readonly node: string,
    private readonly retentionMs: number,
    private readonly now: () => number,
    private readonly log: Logger,
  ) {}

  /** Queues what a summary of this kind saved, for the record that covers `time`. */
  add(kind: RecordKind, time: number, saved: unknown): void {
    const start = startOf(kind, time);
    const name = nameOf(kind, start);
    const pending = this.pending.get(name) ?? { kind, start };
    this.pending.set(name, pending);
    const grows = pending.unsent !== undefined;
    pending.unsent ??= kind.empty();
    pending.unsent.load(saved);
    if (grows) pending.unsent.trim(kind.bytes);
  }

  /**
   * Resolves to whether all that was queued is stored. The rest waits for the next call. `gather` runs when no write is
   * under way, so that what it queues is written in its order.
   */
  flush(gather?: () => void): Promise<boolean> {
    this.next ??= this.running.then(() => {
      this.next = undefined;
      gather?.();
      return this.writeAll();
    });
    this.running = this.next;
    return this.next;
  }

  private async writeAll(): Promise<boolean> {
    let failures = 0;
    let fault: string | undefined;
    for (const [name, pending] of [...this.pending]) {
      const { kind, start } = pending;
      const lifeMs = expiryOf(kind, start, this.retentionMs) - this.now();
      try {
        if (lifeMs <= 0) this.pending.delete(name);
        else if (failures < MOST_FAILURES) await this.write(name, pending, lifeMs);
      } catch (error) {
        fault ??= (error as Error).message;
        if (error instanceof NewerFormat) this.pending.delete(name);
        else failures++;
      }
      if (failures > 0 && this.now() > start + kind.stepMs + kind.waitMs) this.pending.delete(name);
    }
    if (fault !== undefined && this.fault === undefined) this.log.warn({ cause: fault }, 'cannot store history');
    this.fault = fault;
    return fault === undefined;
  }

  private async write(name: string, pending: Pending, lifeMs: number): Promise<void> {
    if (!this.store.up) throw new Error('the store is down');
    if (pending.sent) await this.send(name, pending, lifeMs);
    if (pending.unsent) {
      pending.sent = { sequence: ++this.sequence, saved: pending.unsent.save() };
      pending.unsent = undefined;
      await this.send(name, pending, lifeMs);
    }
    if (pending.unsent === undefined) this.pending.delete(name);
  }

  private async send(name: string, pending: Pending, lifeMs: number): Promise<void> {
    const { kind } = pending;
    const { sequence, saved } = pending.sent!;
    await update<SummaryRecord>(this.store, name, lifeMs, (record) => {
      const receipts = new Map(record?.receipts);
      if ((receipts.get(this.node) ?? 0) >= sequence) return undefined;
      receipts.delete(this.node);
      receipts.set(this.node, sequence);
      const summary = kind.empty();
      if (record) summary.load(record.summary);
      summary.load(saved);
      summary.trim(kind.bytes);
      return { receipts: [...receipts].slice(-MOST_RECEIPTS), summary: summary.save() };
    });
    pending.sent = undefined;
  }
}
