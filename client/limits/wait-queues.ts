import { hasLines, PACING_AHEAD_MS } from '../../core/fairness/ticket.js';
import { checkAmount, invalid, MAX_WAIT_MS } from '../../core/input.js';
import { sameTerms } from '../../core/limits/call-terms.js';
import { type Decision, decisionOf } from '../../core/limits/decision.js';
import type { Limit } from '../../core/limits/limit.js';
import { counterId, verdict } from '../../core/limits/step.js';
import { onAbort } from '../../runtime/cancel.js';
import type { Clock } from '../../runtime/clock.js';
import { type AcquireMode, CHARGING, type Check } from './check.js';
import type { Limiter } from './limiter.js';
import { openSteps } from './pending-check.js';
import type { Request } from './request.js';
import type { Settlements } from './settlements.js';
import type { Outcome, Tickets } from './tickets.js';
import { frontOf, refusalFor, type Waiter, type WaitOptions, type WaitQueue } from './waiter.js';

/** Beyond this many callers in line, a new one is refused instead of waiting. */
const MAX_WAITING = 100_000;
/** A refund or a rule change can free tokens sooner than a refusal said. */
const LONGEST_SLEEP_MS = 1000;
const MAX_RELEASED = 256;
/** A key's owner ends a wait itself, with a true retry time. Its answer has this long to come. */
const GRACE_MS = 25;

const modeOf = (maxDelayMs: number): AcquireMode<true> => ({ ...CHARGING, maxDelayMs, counted: false });

/**
 * Lets callers wait for tokens. A caller that is refused takes a ticket in the fleet's line, and is woken at its turn.
 * Where there is no such line, as in an outage, it retries from here. Nobody is charged until admitted, so giving up is free.
 */
export class WaitQueues {
  private readonly queues = new Map<string, WaitQueue>();
  private waiting = 0;
  private closed = false;

  constructor(
    private readonly limiter: Limiter,
    private readonly tickets: Tickets,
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
        const now = this.clock.now();
        const waiter: Waiter = {
          checks,
          waits: maxWaitMs !== undefined,
          until: now + Math.min(maxWaitMs ?? MAX_WAIT_MS, withinMs),
          goneAt: now + withinMs,
          resolve,
          reject,
          queue: undefined,
          ticket: undefined,
          paced: false,
          trying: false,
          done: false,
          timer: undefined,
        };
        if (signal) unwatch = onAbort(signal, () => this.fail(waiter, signal.reason));
        const queue = maxWaitMs ? this.queueFor(checks) : undefined;
        const expected = queue || maxWaitMs === 0 ? undefined : this.expectedRefusal(waiter);
        if (queue) this.join(waiter, refusalFor(waiter, queue, now), this.hasLine(queue) ? now : queue.retryAt);
        else if (expected) this.join(waiter, expected, now);
        else this.attempt(waiter);
      });
    } finally {
      unwatch?.();
    }
  }

  /** Tokens have come back to a key, so the first of those who retry does so at once. */
  wake(rule: string, key: string): void {
    const queue = this.queues.size === 0 ? undefined : this.queues.get(counterId(rule, key));
    if (queue === undefined) return;
    queue.retryAt = 0;
    queue.wake();
  }

  /** Refuses everyone who still waits. */
  close(): Promise<void> {
    this.closed = true;
    for (const queue of this.queues.values()) for (const waiter of queue.waiters) this.giveUp(waiter);
    return this.tickets.close();
  }

  private queueFor(checks: readonly Check[]): WaitQueue | undefined {
    if (this.queues.size === 0 || !this.limiter.canPass(checks)) return undefined;
    // A call on another plan may pass where those in line did not.
    return checks
      .map((check) => this.queues.get(counterId(check.rule, check.key)))
      .find((queue, i) => queue !== undefined && sameTerms(queue.refusal.terms, checks[i]));
  }

  /** On a contended key a waiter goes straight to the line. This stands in for the refusal of its first try. */
  private expectedRefusal({ checks, waits }: Waiter): Decision | undefined {
    const { contended } = this.limiter.state;
    if (contended.size === 0 || !this.limiter.canPass(checks)) return undefined;
    const index = checks.findIndex(({ rule, key }) => contended.has(rule, key));
    const s = index < 0 ? undefined : this.limiter.request(checks, CHARGING).parts[index]!.step;
    const refusal = s && decisionOf(s, verdict(false, 0, 1, s.limit.perMs, 0, false), false);
    return refusal && this.limitInLine(refusal) && (waits || s.limit.traits.paces) ? refusal : undefined;
  }

  /** The limit of a key that the fleet keeps a line for just now. */
  private limitInLine({ rule, key, terms }: Pick<Decision, 'rule' | 'key' | 'terms'>): Limit | undefined {
    const limit = this.tickets.usable ? this.limiter.state.limitFor(rule, key, terms) : undefined;
    const declined = this.queues.get(counterId(rule, key))?.declinedUntil;
    return limit && hasLines(limit) && !(declined && this.clock.now() < declined) ? limit : undefined;
  }

  private hasLine(queue: WaitQueue): boolean {
    return this.limitInLine(queue.refusal) !== undefined;
  }

  /** Resolves to the decision, or to nothing if the request was at fault. */
  private async attempt(waiter: Waiter): Promise<Decision | undefined> {
    const leftMs = Math.max(0, waiter.until - this.clock.now());
    try {
      const pacing = waiter.checks.filter?.((check) => this.limiter.state.paces(check?.rule, check?.key)) ?? [];
      const inLine = pacing.length > 0 && pacing.every((check) => this.limitInLine(check));
      waiter.paced = inLine;
      const mode = modeOf(inLine ? Math.min(PACING_AHEAD_MS, leftMs) : leftMs);
      return await this.conclude(waiter, this.limiter.decide(waiter.checks, mode), false);
    } catch (error) {
      this.fail(waiter, error);
      return undefined;
    }
  }

  /** With `final`, a refusal is the answer. */
  private async conclude(waiter: Waiter, deciding: Decision | Promise<Decision>, final: boolean): Promise<Decision> {
    waiter.trying = true;
    const decision = await deciding;
    waiter.trying = false;
    if (waiter.done) this.settlements.undo(decision, waiter.paced);
    else if (decision.allowed || final) this.answer(waiter, decision);
    else this.join(waiter, decision, this.retryTimeOf(decision));
    return decision;
  }

  /** On a contended key only the owner knows how long a waiter would need. */
  private retryTimeOf(refusal: Decision): number {
    const { rule, key, retryAfterMs = Number.POSITIVE_INFINITY } = refusal;
    const unsure = retryAfterMs < Number.POSITIVE_INFINITY && this.limiter.state.contended.has(rule, key);
    return this.clock.now() + (unsure && this.limitInLine(refusal) ? 1 : retryAfterMs);
  }

  /** Puts a caller in the queue of the key that refused, unless the tokens cannot come in time. */
  private join(waiter: Waiter, refusal: Decision, retryAt: number): void {
    const limit = this.limitInLine(refusal);
    const full = waiter.queue === undefined && this.waiting >= MAX_WAITING;
    if (!(waiter.waits || limit?.traits.paces) || !(retryAt <= waiter.until) || full || this.closed) {
      this.answer(waiter, refusal);
      return;
    }
    const id = counterId(refusal.rule, refusal.key);
    const queue = this.queues.get(id) ?? this.open(id, refusal, retryAt);
    if (waiter.queue !== queue) {
      this.stepOut(waiter);
      waiter.queue = queue;
      queue.waiters.add(waiter);
      this.waiting++;
    } else if (queue.retrying.values().next().value === waiter) {
      queue.refusal = refusal;
      queue.retryAt = retryAt;
    }
    waiter.timer ??= this.clock.after(waiter.until - this.clock.now(), () => this.timeUp(waiter));
    if (limit && queue.retrying.size === 0) this.takeTicket(waiter, queue);
    else this.retry(waiter, queue);
  }

  private open(id: string, refusal: Decision, retryAt: number): WaitQueue {
    const [waiters, retrying] = [new Set<Waiter>(), new Set<Waiter>()];
    const queue = { id, waiters, retrying, serving: false, declinedUntil: 0, refusal, retryAt, wake: (): void => {} };
    this.queues.set(id, queue);
    return queue;
  }

  private takeTicket(waiter: Waiter, queue: WaitQueue): void {
    const { rule, key } = queue.refusal;
    const leftMs = Math.max(0, waiter.until - this.clock.now());
    const aheadMs = Math.min(PACING_AHEAD_MS, leftMs);
    queue.retrying.delete(waiter);
    waiter.paced = true;
    try {
      const request = this.limiter.request(waiter.checks, modeOf(aheadMs));
      const steps = openSteps(request.parts);
      const index = steps.findIndex((s) => s.key === key && s.limit.rule === rule);
      const waitMs = leftMs - (steps[index]!.limit.traits.paces ? aheadMs : 0);
      waiter.ticket = this.tickets.issue({ steps, index, waitMs, withinBurst: !waiter.waits }, (outcome) => {
        waiter.ticket = undefined;
        this.takeTurn(waiter, request, index, outcome);
      });
    } catch (error) {
      this.fail(waiter, error);
    }
  }

  private takeTurn(waiter: Waiter, request: Request, index: number, outcome: Outcome): void {
    const queue = waiter.queue!;
    if (typeof outcome === 'string') {
      if (outcome === 'declined') queue.declinedUntil = this.clock.now() + LONGEST_SLEEP_MS;
      queue.retryAt = 0;
      if (this.clock.now() >= waiter.until) this.giveUp(waiter);
      else this.retry(waiter, queue);
      return;
    }
    // If only another of its keys refused, it waits for that one next.
    this.conclude(waiter, this.limiter.served(request, outcome), !outcome[index]!.fits).catch((error) =>
      this.fail(waiter, error),
    );
  }

  private retry(waiter: Waiter, queue: WaitQueue): void {
    queue.retrying.add(waiter);
    if (!queue.serving) this.serve(queue);
  }

  private async serve(queue: WaitQueue): Promise<void> {
    queue.serving = true;
    // Tickets that were lost together come here together.
    await undefined;
    let spare = 0;
    while (queue.retrying.size > 0) {
      if (this.hasLine(queue)) {
        for (const waiter of queue.retrying) this.takeTicket(waiter, queue);
        break;
      }
      const sleepMs = Math.min(LONGEST_SLEEP_MS, queue.retryAt - this.clock.now());
      if (sleepMs > 0) {
        await new Promise<void>((wake) => {
          queue.wake = wake;
          this.clock.after(sleepMs, wake).keepAlive(false);
        });
      }
      const decisions = await Promise.all(frontOf(queue, spare, MAX_RELEASED).map((waiter) => this.attempt(waiter)));
      const last = decisions.at(-1);
      spare = last?.allowed ? last.remaining : 0;
    }
    queue.serving = false;
  }

  private timeUp(waiter: Waiter): void {
    const graceMs = waiter.ticket === undefined ? 0 : Math.min(GRACE_MS, waiter.goneAt - this.clock.now());
    if (graceMs > 0) waiter.timer = this.clock.after(graceMs, () => this.giveUp(waiter));
    else this.giveUp(waiter);
  }

  /** If a try is under way, its answer is used instead. */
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

  private fail(waiter: Waiter, error: unknown): void {
    this.leave(waiter);
    waiter.reject(error);
  }

  private leave(waiter: Waiter): void {
    waiter.done = true;
    waiter.timer?.cancel();
    this.stepOut(waiter);
  }

  private stepOut(waiter: Waiter): void {
    const { queue } = waiter;
    if (queue === undefined) return;
    if (waiter.ticket !== undefined) this.tickets.cancel(waiter.ticket);
    // The retry time was the first caller's. The next may need fewer tokens.
    if (queue.retrying.values().next().value === waiter) {
      queue.retryAt = 0;
      queue.wake();
    }
    queue.retrying.delete(waiter);
    queue.waiters.delete(waiter);
    if (queue.waiters.size === 0) this.queues.delete(queue.id);
    waiter.queue = waiter.ticket = undefined;
    this.waiting--;
  }
}
