import { Backlog } from './backlog.js';
import { aged, type PendingWriteBack, type WriteBack } from './write-back.js';

const RETRY_MS = 100;

const sizeOf = ({ admitted, refunds }: WriteBack): number => admitted.length + (refunds?.length ?? 0);

interface Delivery {
  readonly writeBack: PendingWriteBack;
  sending: Promise<void> | undefined;
  retryAt: number;
  readonly onDelivered: (() => void) | undefined;
}

export interface WriteBackTarget {
  now(): number;
  newId(): string;
  /** Resolves once the admissions are charged. It may be given one write-back more than once. */
  deliver(writeBack: WriteBack): Promise<unknown>;
}

/** Delivers a backlog. Each write-back keeps its id until it is confirmed, so that a retry charges nothing twice. */
export class WriteBackQueue {
  readonly backlog: Backlog;
  private readonly deliveries = new Map<string, Delivery>();
  private pendingKeys = 0;

  constructor(
    private readonly maxKeys: number,
    private readonly target: WriteBackTarget,
  ) {
    this.backlog = new Backlog(maxKeys);
  }

  get empty(): boolean {
    return this.backlog.empty && this.deliveries.size === 0;
  }

  /** So many write-backs wait that no more should be added. */
  get full(): boolean {
    return this.pendingKeys >= this.maxKeys;
  }

  /** False if it is here already. */
  add(writeBack: PendingWriteBack, onDelivered?: () => void): boolean {
    if (sizeOf(writeBack) === 0 || this.deliveries.has(writeBack.id)) return false;
    this.deliveries.set(writeBack.id, { writeBack, sending: undefined, retryAt: 0, onDelivered });
    this.pendingKeys += sizeOf(writeBack);
    return true;
  }

  /** Turns a whole backlog into write-backs, and returns all that wait. */
  seal(backlog: Backlog = this.backlog): PendingWriteBack[] {
    for (const keys = backlog.keys(); keys.length > 0; ) this.sealSome(backlog, keys);
    return [...this.deliveries.values()].map(({ writeBack }) => writeBack);
  }

  /** For a write-back that has just been added. */
  deliver(id: string): Promise<void> {
    return this.send(this.deliveries.get(id)!);
  }

  /** Delivers what is here now, one write-back at a time. It rejects at the first failure. */
  async flush(): Promise<void> {
    for (const delivery of [...this.deliveries.values()]) await this.send(delivery);
    for (const keys = this.backlog.keys(); keys.length > 0; ) {
      const delivery = this.sealSome(this.backlog, keys);
      if (delivery) await this.send(delivery);
    }
    // Another flush may have taken some of the keys.
    await Promise.all([...this.deliveries.values()].map(({ sending }) => sending));
  }

  /** Sends these keys' admissions and earlier write-backs before it returns, so that they overtake what is sent next. */
  hurry(keys: [rule: string, key: string][]): void {
    while (keys.length > 0 && !this.full) this.sealSome(this.backlog, keys);
    const now = this.target.now();
    for (const delivery of this.deliveries.values()) {
      if (delivery.sending === undefined && now >= delivery.retryAt) this.send(delivery).catch(() => {});
    }
  }

  forget(rule: string, key: string): void {
    this.backlog.forget(rule, key);
    for (const { writeBack } of this.deliveries.values()) {
      for (const each of writeBack.admitted) if (each.rule === rule && each.key === key) each.tokens = each.ageMs = [];
    }
  }

  private sealSome(backlog: Backlog, keys: [rule: string, key: string][]): Delivery | undefined {
    const at = this.target.now();
    const id = this.target.newId();
    this.add({ id, admitted: backlog.take(keys, at), at });
    return this.deliveries.get(id);
  }

  private send(delivery: Delivery): Promise<void> {
    const { writeBack } = delivery;
    delivery.sending ??= this.target.deliver(aged(writeBack, this.target.now())).then(
      () => {
        this.deliveries.delete(writeBack.id);
        this.pendingKeys -= sizeOf(writeBack);
        delivery.onDelivered?.();
      },
      (error) => {
        delivery.sending = undefined;
        delivery.retryAt = this.target.now() + RETRY_MS;
        throw error;
      },
    );
    return delivery.sending;
  }
}
