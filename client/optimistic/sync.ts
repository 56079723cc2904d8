import type { CallTerms } from '../../core/limits/call-terms.js';
import type { Limit } from '../../core/limits/limit.js';
import { SYNC_MS } from '../../core/limits/optimistic.js';
import { PEEK, SETTLE, type Step, step, type Verdict } from '../../core/limits/step.js';
import type { Batcher } from '../../runtime/batcher.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { UNKNOWN_RULE } from '../../wire/columns.js';
import type { OptimisticKey, OptimisticKeys } from './keys.js';

/** How long the count of a key that is short of allowance waits for others to share its message. */
const SOON_MS = 5;
const KEYS_A_BATCH = 256;
/** The rest wait here, where later calls on a key join its count. So a store that is behind is sent less for each call. */
const MAX_BATCHES = 16;

export interface SyncHost {
  /** The key's limit now, which may have changed while its count waited. */
  limitFor(rule: string, key: string, terms: CallTerms | undefined): Limit | undefined;
  /** `askedAt` is as in `Waiter`. */
  confirmed(s: Step, v: Verdict, askedAt: number): void;
  /** No node has answered for these tokens. */
  unanswered(s: Step, now: number): void;
}

/** Charges the store, in batches, for what was admitted on optimistic keys. It is charged even past the limit. */
export class OptimisticSync {
  /** Oldest first, from `next` on. Those before `due` have waited their time. */
  private later: OptimisticKey[] = [];
  private next = 0;
  private due = 0;
  private soon: OptimisticKey[] = [];
  private laterTimer: Timer | undefined;
  private laterAt = 0;
  private soonTimer: Timer | undefined;
  private readonly inFlight = new Set<Promise<void>>();
  /** Those in flight that came from the queues. A count that goes ahead of a check takes no place of theirs. */
  private batches = 0;

  constructor(
    private readonly keys: OptimisticKeys,
    private readonly batcher: Batcher,
    private readonly host: SyncHost,
    private readonly clock: Clock,
  ) {}

  /** For tokens that `OptimisticKeys.take` has given to a call that goes ahead. */
  add(entry: OptimisticKey, tokens: number, now: number): void {
    entry.unsent += tokens;
    if (entry.queue === 'soon') return;
    if (this.keys.isShort(entry, tokens, now)) {
      entry.queue = 'soon';
      this.soon.push(entry);
      this.soonTimer ??= this.clock.after(SOON_MS, () => this.sendSoon());
    } else if (entry.queue === 'none') {
      entry.queue = 'later';
      this.later.push(entry);
      if (this.laterTimer) return;
      this.laterAt = now + SYNC_MS;
      this.laterTimer = this.clock.after(SYNC_MS, () => this.sendLater());
    }
  }

  /** Sends a key's count ahead of whatever is asked next. */
  sendFor(rule: string, key: string): void {
    const entry = this.keys.get(rule, key);
    if (entry?.unsent) this.send([entry], 0);
  }

  /** Resolves once the store has this key's count, or has failed to answer. */
  async confirm(rule: string, key: string): Promise<void> {
    this.sendFor(rule, key);
    await this.keys.get(rule, key)?.sending;
  }

  /** Sends the counts that wait, as fast as the store takes them. */
  flush(): void {
    this.sendSoon();
    this.sendLater();
  }

  /** A timer that was set under a test's fake timers never runs once they are removed. */
  sendOverdue(now: number): void {
    if (this.soonTimer) this.sendSoon();
    if (this.laterTimer && now > this.laterAt) this.sendLater();
  }

  /** Learns these keys' usage from the store. */
  ask(entries: readonly OptimisticKey[]): void {
    if (entries.length === 0) return;
    const steps = entries.map((entry) => step(this.limitOf(entry), entry.key, PEEK, 0));
    const answer = (verdicts: readonly Verdict[], offset: number, askedAt: number): void => {
      for (const [i, s] of steps.entries()) {
        const v = verdicts[offset + i]!;
        if (v !== UNKNOWN_RULE) this.keys.hear(s, v, askedAt, this.clock.now());
      }
    };
    this.batcher.add(steps, { answer, fail: () => {} });
  }

  async close(): Promise<void> {
    this.flush();
    while (this.inFlight.size > 0) await Promise.all(this.inFlight);
  }

  private sendSoon(): void {
    this.soonTimer?.cancel();
    this.soonTimer = undefined;
    this.pump(true);
  }

  private sendLater(): void {
    this.laterTimer?.cancel();
    this.laterTimer = undefined;
    this.due = this.later.length;
    this.pump(true);
  }

  /** `withSoon` sends those that are short of allowance, even if they have not waited their time. */
  private pump(withSoon: boolean): void {
    while (this.batches < MAX_BATCHES) {
      // From the end, since that costs nothing however many wait.
      const batch = withSoon ? this.soon.splice(-KEYS_A_BATCH) : [];
      while (batch.length < KEYS_A_BATCH && this.next < this.due) batch.push(this.later[this.next++]!);
      if (batch.length === 0) break;
      this.send(batch, 1);
    }
    if (2 * this.next < this.later.length) return;
    this.later = this.later.slice(this.next);
    this.due -= this.next;
    this.next = 0;
  }

  /** `places` is how many of `MAX_BATCHES` it takes. */
  private send(batch: readonly OptimisticKey[], places: 0 | 1): void {
    const entries: OptimisticKey[] = [];
    const steps: Step[] = [];
    for (const entry of batch) {
      entry.queue = 'none';
      if (entry.unsent === 0) continue;
      entries.push(entry);
      steps.push(step(this.limitOf(entry), entry.key, SETTLE, entry.unsent, 0));
      entry.unsent = 0;
    }
    if (steps.length === 0) return;
    this.batches += places;
    const sending = new Promise<void>((resolve) => {
      const end = (verdicts: readonly Verdict[] | undefined, offset: number, askedAt: number): void => {
        const now = this.clock.now();
        for (const [i, s] of steps.entries()) this.conclude(entries[i]!, s, verdicts?.[offset + i], askedAt, now);
        for (const entry of entries) if (entry.sending === sending) entry.sending = undefined;
        this.inFlight.delete(sending);
        this.batches -= places;
        this.pump(this.soonTimer === undefined);
        resolve();
      };
      this.batcher.add(steps, { answer: end, fail: () => end(undefined, 0, 0) });
    });
    for (const entry of entries) entry.sending = sending;
    this.inFlight.add(sending);
  }

  private limitOf({ limit, key }: OptimisticKey): Limit {
    return this.host.limitFor(limit.rule, key, limit.terms) ?? limit;
  }

  private conclude(entry: OptimisticKey, s: Step, v: Verdict | undefined, askedAt: number, now: number): void {
    entry.unconfirmed -= s.cost;
    if (v === undefined) {
      this.keys.doubt(entry, now);
      this.host.unanswered(s, now);
    } else if (v !== UNKNOWN_RULE) {
      this.keys.hear(s, v, askedAt, now, entry);
      this.host.confirmed(s, v, askedAt);
    }
  }
}
