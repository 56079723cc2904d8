import type { Step } from '../../core/limits/step.js';
import type { Backlog } from '../../core/usage/backlog.js';
import { WriteBackQueue } from '../../core/usage/write-back-queue.js';
import type { Clock } from '../../runtime/clock.js';
import type { Upstream } from '../connection/upstream.js';
import { MAX_OUTAGE_KEYS } from './outage.js';

/** Tells the store what this process admitted in an outage, once a node answers again. */
export class WriteBacks {
  private readonly queue: WriteBackQueue;
  private sending: Promise<void> | undefined;

  constructor(
    private readonly upstream: Upstream,
    clock: Clock,
  ) {
    this.queue = new WriteBackQueue(MAX_OUTAGE_KEYS, {
      now: () => clock.now(),
      newId: () => clock.uniqueId(),
      deliver: (writeBack) => upstream.report({ writeBack }),
    });
  }

  get backlog(): Backlog {
    return this.queue.backlog;
  }

  /** Sends these keys' admissions now, since the store must have them before it decides the keys again. */
  sendFor(steps: readonly Pick<Step, 'limit' | 'key'>[]): void {
    if (this.queue.empty) return;
    const owing = steps.filter(({ limit, key }) => this.backlog.has(limit.rule, key));
    this.queue.hurry(owing.map(({ limit, key }) => [limit.rule, key]));
  }

  /** What fails stays in the queue for the next call. */
  async sendAll(): Promise<void> {
    if (this.queue.empty || this.upstream.down) return;
    this.sending ??= this.queue
      .flush()
      .catch(() => {})
      .finally(() => {
        this.sending = undefined;
      });
    await this.sending;
  }

  forget(rule: string, key: string): void {
    this.queue.forget(rule, key);
  }

  /** The first pass may be one that was already under way, and lacks the latest admissions. */
  async close(): Promise<void> {
    await this.sendAll();
    await this.sendAll();
  }
}
