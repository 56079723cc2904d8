import { checkAmount, invalid, MAX_WAIT_MS } from '../../core/input.js';
import { sameTerms } from '../../core/limits/call-terms.js';
import type { Decision } from '../../core/limits/decision.js';
import { CHARGE, counterId } from '../../core/limits/step.js';
import { onAbort } from '../../runtime/cancel.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import type { Check } from './check.js';
import type { Limiter } from './limiter.js';
import type { Settlements } from './settlements.js';

/** Beyond this many callers in line, a new one is refused instead of waiting. */
const MAX_WAITING = 100_000;
/** A refund or a rule change can free tokens sooner than a refusal said. */
const LONGEST_NAP_MS = 1000;
const MAX_RELEASED = 256;

export interface WaitOptions {
  /** Waits in line for tokens for up to this long before refusing. */
  maxWaitMs?: number | undefined;
  /** Gives up the wait: the call rejects with the signal's reason and is not charged. */
  signal?: AbortSignal | undefined;
}

interface Waiter {
  readonly checks: readonly Check[];
  /** When it stops waiting in line; NaN if it does not wait. */
  readonly until: number;
  /** The latest turn that it takes in a leaky bucket's queue. */
  readonly latestTurn: number;
  readonly resolve: (decision: Decision) => void;
  readonly reject: (error: unknown) => void;
  queue: WaitQueue | undefined;
  trying: boolean;
  done: boolean;
  timer: Timer | undefined;
}

/** The callers that wait for one key, first come first served. */
interface WaitQueue {
  readonly id: string;
  readonly waiters: Set<Waiter>;
  refusal: Decision;
  retryAt: number;
  wake: () => void;
}

/** The line's refusal was made for another caller, whose cost and other keys must not show. */
function refusalFor({ checks }: Waiter, queue: WaitQueue, now: number): Decision {
  const { checks: _, crossed: __, ...refusal } = queue.refusal;
  const cost = checks.find(({ rule, key }) => rule === refusal.rule && key === refusal.key)?.cost ?? 1;
  const own = { ...refusal, cost, retryAfterMs: Math.max(1, Math.ceil(queue.retryAt - now)) };
  return checks.length > 1 ? { ...own, checks: [own] } : own;
}

/** Lets callers wait for tokens. Nobody is charged until admitted, so giving up is free. */
export class WaitQueues {
  private readonly queues = new Map<string, WaitQueue>();
  private waiting = 0;
  private closed = false;

  constructor(
    private readonly limiter: Limiter,
    private readonly settlements: Settlements,
    private readonly clock: Clock,
  ) {}

  /** `withinMs` is how long the caller can still hear an answer. It cuts any wait short, and starts none. */
  async acquire(
    checks: readonly Check[],
    { maxWaitMs, signal }: WaitOptions,
    withinMs: number = Number.POSITIVE_INFINITY,
  ): Promise<Decision> {
    if (maxWaitMs !== undefined) checkAmount(maxWaitMs, 'maxWaitMs', MAX_WAIT_MS);
    if (signal != null && typeof signal.throwIfAborted !== 'function') throw invalid('signal must be an AbortSignal');
    signal?.throwIfAborted();
    let unwatch: (() => void) | undefined;
    try {
      return await new Promise<Decision>((resolve, reject) => {
        const latestTurn = this.clock.now() + Math.min(maxWaitMs ?? withinMs, withinMs);
        const waiter: Waiter = {
          checks,
          until: maxWaitMs === undefined ? Number.NaN : latestTurn,
          latestTurn,
          resolve,
          reject,
          queue: undefined,
          trying: false,
          done: false,
          timer: undefined,
        };
        const abort = (): void => {
          this.leave(waiter);
          reject(signal?.reason);
        };
        if (signal) unwatch = onAbort(signal, abort);
        const queue = maxWaitMs ? this.queueFor(checks) : undefined;
        if (queue) this.join(waiter, refusalFor(waiter, queue, this.clock.now()), queue.retryAt);
        else this.attempt(waiter);
      });
    } finally {
      unwatch?.();
    }
  }

  /** Tokens have come back to a key, so the first in its line tries at once. */
  wake(rule: string, key: string): void {
    const queue = this.queues.size === 0 ? undefined : this.queues.get(counterId(rule, key));
    if (queue === undefined) return;
    queue.retryAt = 0;
    queue.wake();
  }

  /** Refuses everyone who still waits. */
  close(): void {
    this.closed = true;
    for (const queue of this.queues.values()) for (const waiter of queue.waiters) this.giveUp(waiter);
  }

  private queueFor(checks: readonly Check[]): WaitQueue | undefined {
    if (this.queues.size === 0 || !this.limiter.canPass(checks)) return undefined;
    // A call on another plan may pass where those in line did not.
    return checks
      .map((check) => this.queues.get(counterId(check.rule, check.key)))
      .find((queue, i) => queue !== undefined && sameTerms(queue.refusal.terms, checks[i]));
  }

  /** Resolves to the decision, or to nothing if the request was at fault. */
  private async attempt(waiter: Waiter): Promise<Decision | undefined> {
    const maxDelayMs = Math.max(0, waiter.latestTurn - this.clock.now());
    waiter.trying = true;
    try {
      const decision = await this.limiter.decide(waiter.checks, {
        operation: CHARGE,
        maxDelayMs,
        counted: false,
        asksCluster: true,
      });
      waiter.trying = false;
      if (waiter.done) this.settlements.undo(decision);
      else if (decision.allowed) this.answer(waiter, decision);
      else this.join(waiter, decision, this.clock.now() + (decision.retryAfterMs ?? Number.POSITIVE_INFINITY));
      return decision;
    } catch (error) {
      this.leave(waiter);
      waiter.reject(error);
      return undefined;
    }
  }

  /** Puts a caller in the line of the key that refused, unless the tokens cannot come in time. */
  private join(waiter: Waiter, refusal: Decision, retryAt: number): void {
    const full = waiter.queue === undefined && this.waiting >= MAX_WAITING;
    if (!(retryAt <= waiter.until) || full || this.closed) {
      this.answer(waiter, refusal);
      return;
    }
    const id = counterId(refusal.rule, refusal.key);
    const existing = this.queues.get(id);
    const queue = existing ?? { id, waiters: new Set<Waiter>(), refusal, retryAt, wake: (): void => {} };
    if (waiter.queue !== queue) {
      this.stepOut(waiter);
      waiter.queue = queue;
      queue.waiters.add(waiter);
      this.waiting++;
    } else if (queue.waiters.values().next().value === waiter) {
      queue.refusal = refusal;
      queue.retryAt = retryAt;
    }
    waiter.timer ??= this.clock.after(waiter.until - this.clock.now(), () => this.giveUp(waiter));
    if (existing === undefined) {
      this.queues.set(id, queue);
      this.serve(queue);
    }
  }

  private async serve(queue: WaitQueue): Promise<void> {
    let spare = 0;
    while (queue.waiters.size > 0) {
      const napMs = Math.min(LONGEST_NAP_MS, queue.retryAt - this.clock.now());
      if (napMs > 0) {
        await new Promise<void>((wake) => {
          queue.wake = wake;
          this.clock.after(napMs, wake).keepAlive(false);
        });
      }
      const decisions = await Promise.all(this.front(queue, spare).map((waiter) => this.attempt(waiter)));
      const last = decisions.at(-1);
      spare = last?.allowed ? last.remaining : 0;
    }
    this.queues.delete(queue.id);
  }

  /** The first caller, and as many after it as `spare` tokens will cover. */
  private front(queue: WaitQueue, spare: number): Waiter[] {
    const front: Waiter[] = [];
    let left = spare;
    for (const waiter of queue.waiters) {
      left -= Math.max(...waiter.checks.map((check) => check.cost ?? 1));
      if (front.length > 0 && (left < 0 || front.length === MAX_RELEASED)) break;
      front.push(waiter);
    }
    return front;
  }

  /** If a try is under way, its answer stands instead. */
  private giveUp(waiter: Waiter): void {
    const { queue } = waiter;
    if (waiter.trying || queue === undefined) return;
    this.answer(waiter, refusalFor(waiter, queue, this.clock.now()));
  }

  private answer(waiter: Waiter, decision: Decision): void {
    this.leave(waiter);
    this.limiter.state.rules.count(decision);
    waiter.resolve(decision);
  }

  private leave(waiter: Waiter): void {
    waiter.done = true;
    waiter.timer?.cancel();
    this.stepOut(waiter);
  }

  private stepOut(waiter: Waiter): void {
    const { queue } = waiter;
    if (queue === undefined) return;
    // The retry time was the first caller's. The next may need fewer tokens.
    if (queue.waiters.values().next().value === waiter) {
      queue.retryAt = 0;
      queue.wake();
    }
    queue.waiters.delete(waiter);
    waiter.queue = undefined;
    this.waiting--;
  }
}
