import type { Logger } from 'pino';
import type { PendingWriteBack, WriteBack } from '../../../core/usage/write-back.js';
import type { Coordination } from '../../cluster/coordination.js';
import { decodeRecord, encodeRecord } from '../../cluster/records.js';
import type { ClusterView } from '../../cluster/view.js';

const BACKLOG = 'backlog/';
const WRITES_AT_ONCE = 16;

interface BacklogRecord extends WriteBack {
  /** When its ages were true, on the cluster's clock. */
  readonly at: number;
}

/**
 * Keeps the write-backs of a node that stops while Redis is down, in etcd or the state file. Every node delivers
 * them, since their ids make that safe, and the first to succeed deletes each.
 */
export class Handover {
  private readonly uncollected = new Set<string>();

  constructor(
    private readonly view: ClusterView,
    private readonly coordination: Coordination,
    private readonly log: Logger,
  ) {
    coordination.on('change', (key) => key.startsWith(BACKLOG) && this.uncollected.add(key));
  }

  async leave(writeBacks: PendingWriteBack[]): Promise<void> {
    const offsetMs = this.view.clock.now() - this.view.localClock.now();
    const held = new Set([...this.coordination.entries.keys()].map((key) => key.split('/')[1]));
    const own = writeBacks.filter(({ id }) => !held.has(encodeURIComponent(id)));
    try {
      for (let from = 0; from < own.length; from += WRITES_AT_ONCE) {
        const writes = own.slice(from, from + WRITES_AT_ONCE).map(({ id, admitted, refunds, at }, i) => ({
          // On a Redis Cluster, the parts of one write-back share its id.
          key: `${BACKLOG}${encodeURIComponent(id)}/${from + i}`,
          value: encodeRecord({ id, admitted, refunds, at: at + offsetMs }),
        }));
        await Promise.all(writes.map((write) => this.coordination.write(write)));
      }
    } catch (error) {
      this.log.error({ cause: (error as Error).message }, 'cannot keep what was admitted while Redis was down');
    }
  }

  /** Gives each new record to `adopt`, which resolves once Redis has it. */
  collect(adopt: (writeBack: PendingWriteBack) => Promise<unknown>): void {
    for (const key of this.uncollected) {
      this.uncollected.delete(key);
      const entry = this.coordination.entries.get(key);
      if (entry === undefined) continue;
      try {
        const record = decodeRecord<BacklogRecord>(key, entry);
        adopt({ ...record, at: this.view.localClock.now() - (this.view.clock.now() - record.at) }).then(() =>
          this.delete(key),
        );
      } catch (error) {
        this.log.error({ key, cause: (error as Error).message }, 'cannot read a stored record; leaving it as it is');
      }
    }
  }

  private delete(key: string): void {
    // While it stays, a new node would charge it again once Redis has forgotten its id.
    const retry = (): unknown => this.view.localClock.after(1000, () => this.delete(key)).keepAlive(false);
    if (this.coordination.entries.has(key)) this.coordination.write({ key, value: undefined }).catch(retry);
  }
}
