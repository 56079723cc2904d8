import type { Block } from '../../core/breakers/admission.js';
import type { Outcome } from '../../core/breakers/breaker.js';
import type { ProtectCode } from '../../core/error.js';
import type { Decision } from '../../core/limits/decision.js';
import type { Flow } from '../../core/limits/flow.js';
import { onAbort, unlessAborted } from '../../runtime/cancel.js';
import type { LocalBreaker, Pass } from '../breakers/local-breaker.js';
import type { Permit } from '../limits/permits.js';
import type { Refusal } from '../telemetry/refusal.js';
import { type AttemptFailure, failureOf } from './attempt-failure.js';
import type { Slot } from './bulkhead.js';
import { Context, invoke } from './context.js';
import type { Dependency } from './dependency.js';
import type { CallContext, ProtectOptions } from './options.js';
import type { Pushback } from './retry-after.js';
import type { Charge, Services } from './services.js';

export type BlockReason = Refusal['reason'] & ProtectCode;

/** The call that an attempt belongs to. It is told how the attempt ended, and returns the result of the whole call. */
export interface AttemptOwner<T, F> {
  readonly client: Services;
  readonly dependency: Dependency;
  readonly fn: (context: CallContext) => T | PromiseLike<T>;
  readonly options: ProtectOptions<T, F>;
  readonly attempts: number;
  readonly limitKey: string;
  readonly flow: Flow | undefined;
  /** For the `limit` rule. Undefined for the plainest charge, which has a fast path. */
  readonly charge: Charge | undefined;
  /** Whether the dependency's Retry-After is read. */
  readonly heeds: boolean;
  /** Pauses the limit's key if the dependency has asked for a wait. */
  heed(outcome: { result?: T; error?: unknown }): Pushback | undefined;
  succeeded(result: T): T;
  failed(failure: AttemptFailure<T>, breaker: LocalBreaker | undefined): Promise<T | F>;
  /** By a limit. */
  refused(reason: ProtectCode, retryAfterMs: number | undefined): Promise<T | F>;
  /** By the breaker of this key, or by the bulkhead. */
  blocked(reason: BlockReason, retryAfterMs: number | undefined, key: string | undefined): Promise<T | F>;
}

/**
 * One try at a call, through its stages: limit, breaker, bulkhead, concurrency permit, timeout, call.
 * A stage that can answer at once makes no promise. Each returns the result of the whole call, after any retry or fallback.
 */
export class Attempt<T, F> {
  private decision: Decision | undefined = undefined;
  private slot: Slot | undefined = undefined;
  private permit: Permit | undefined = undefined;
  /** Only where the rule has `slowCall`. */
  private startedAt: number | undefined = undefined;

  /** With no breaker, nothing is refused or counted. */
  constructor(
    private readonly call: AttemptOwner<T, F>,
    private readonly breaker: LocalBreaker | undefined,
    private readonly instance: string,
    private pass?: Pass | undefined,
  ) {}

  start(): Promise<T | F> {
    const { call, breaker } = this;
    const { limit } = call.dependency.spec;
    if (limit === undefined) return this.enterBreaker();
    // An open breaker must charge no limit.
    const block = breaker?.block;
    if (block) return this.afterBreaker(breaker!.refuse(block));
    return this.wait(call.client.acquire(limit, call.limitKey, call.charge), this.afterLimit, (late) =>
      call.client.undo(late),
    );
  }

  private afterLimit(decision: Decision): Promise<T | F> {
    if (!decision.allowed) return this.refuse(decision.reason as ProtectCode, decision.retryAfterMs);
    this.decision = decision;
    return this.enterBreaker();
  }

  private enterBreaker(): Promise<T | F> {
    const entry = this.breaker?.enter();
    if (entry === undefined || 'allowed' in entry) return this.afterBreaker(entry);
    return this.wait(entry, this.afterBreaker, (late) => late.allowed && late.end('ignored', false));
  }

  private afterBreaker(entry: Pass | Block | undefined): Promise<T | F> {
    if (entry?.allowed === false) return this.block(entry.reason, entry.retryAfterMs);
    this.pass = entry;
    const { bulkhead } = this.call.dependency;
    if (bulkhead === undefined) return this.takeConcurrencyPermit();
    const slot = bulkhead.enter(this.call.options.signal, this.call.options.priority);
    if (!(slot instanceof Promise)) return this.afterBulkhead(slot);
    return this.wait(slot, this.afterBulkhead, (late) => late?.leave('ignored'));
  }

  private afterBulkhead(slot: Slot | undefined): Promise<T | F> {
    if (slot === undefined) return this.block('bulkhead-full', undefined);
    this.slot = slot;
    return this.takeConcurrencyPermit();
  }

  private takeConcurrencyPermit(): Promise<T | F> {
    const { call } = this;
    const { concurrency } = call.dependency.spec;
    if (concurrency === undefined) return this.run();
    return this.wait(call.client.permit(concurrency, call.limitKey, call.flow), this.afterConcurrencyPermit, (late) =>
      late.release(),
    );
  }

  private afterConcurrencyPermit(permit: Permit): Promise<T | F> {
    this.permit = permit;
    if (this.decision) this.call.client.discount(permit.allowed ? permit : this.decision);
    if (permit.allowed) return this.run();
    return this.refuse(permit.reason === 'unavailable' ? 'unavailable' : 'bulkhead-full', permit.retryAfterMs);
  }

  /** `release` gives back an answer that comes after the caller has cancelled. */
  private wait<S>(
    stage: Promise<S>,
    next: (answer: S) => Promise<T | F>,
    release: (answer: S) => void,
  ): Promise<T | F> {
    return unlessAborted(stage, this.call.options.signal).then(
      (answer) => next.call(this, answer),
      (error) => {
        stage.then(release, () => {});
        return this.abandon(error);
      },
    );
  }

  private run(): Promise<T | F> {
    const { call, breaker } = this;
    const { signal } = call.options;
    if (signal?.aborted) return this.abandon(signal.reason);
    // The breaker may have opened while this call waited.
    const block = this.pass?.probe === false ? breaker!.block : undefined;
    if (block) return this.afterBreaker(breaker!.refuse(block));
    if (breaker && breaker.rule.slowCallMs !== Number.POSITIVE_INFINITY) this.startedAt = this.call.client.clock.now();
    const context = new Context(call.attempts, this.instance, this.decision);
    if (signal !== undefined || call.dependency.timeoutMs > 0) return this.race(context, signal);
    return invoke(this.call.fn, context).then<T | F, T | F>(this.returned.bind(this), this.threw.bind(this));
  }

  /** The caller is answered at the timeout or the cancel, but the call keeps its slot and permit until it really ends. */
  private race(context: Context, signal: AbortSignal | undefined): Promise<T | F> {
    const { name, timeoutMs } = this.call.dependency;
    return new Promise((resolve, reject) => {
      let cutShort: 'timeout' | 'ignored' | undefined;
      const stop = (): void => {
        timer?.cancel();
        unwatch?.();
      };
      const expire = (): void => {
        stop();
        cutShort = 'timeout';
        const failure = failureOf(name, 'timeout');
        this.count('failure');
        Context.abort(context, failure.error);
        resolve(this.call.failed(failure, this.breaker));
      };
      const cancel = (): void => {
        stop();
        cutShort = 'ignored';
        this.count('ignored');
        Context.abort(context, signal!.reason);
        reject(signal!.reason);
      };
      const ended = <V>(value: V, judge: (value: V) => T | Promise<T | F>): void => {
        if (cutShort) {
          this.leave(cutShort);
        } else {
          stop();
          resolve(judge.call(this, value));
        }
      };
      const timer = timeoutMs > 0 ? this.call.client.clock.after(timeoutMs, expire) : undefined;
      const unwatch = signal && onAbort(signal, cancel);
      invoke(this.call.fn, context).then(
        (result) => ended(result, this.returned),
        (error) => ended(error, this.threw),
      );
    });
  }

  private returned(result: T): T | Promise<T | F> {
    const { call } = this;
    let failed: boolean | undefined;
    let pushback: Pushback | undefined;
    try {
      if (call.heeds) pushback = call.heed({ result });
      const { isFailureResult } = call.options;
      failed = isFailureResult ? isFailureResult(result) : pushback !== undefined;
    } catch (fault) {
      return this.ignore(fault);
    }
    if (failed) return this.fail({ reason: 'failed', result }, pushback);
    this.end('success');
    return call.succeeded(result);
  }

  threw(error: unknown): Promise<T | F> {
    const { isFailure } = this.call.options;
    let pushback: Pushback | undefined;
    try {
      if (this.call.heeds) pushback = this.call.heed({ error });
      if (isFailure && !isFailure(error)) return this.ignore(error);
    } catch (fault) {
      return this.ignore(fault);
    }
    return this.fail({ reason: 'failed', error }, pushback);
  }

  /** A dependency that only asks for a slower pace is healthy. An open breaker would outlast the pause, on every key. */
  private fail(failure: AttemptFailure<T>, pushback: Pushback | undefined): Promise<T | F> {
    this.end(pushback?.unhealthy === false ? 'ignored' : 'failure');
    return this.call.failed(pushback ? { ...failure, retryAfterMs: pushback.ms } : failure, this.breaker);
  }

  private refuse(reason: ProtectCode, retryAfterMs: number | undefined): Promise<T | F> {
    this.giveBack();
    return this.call.refused(reason, retryAfterMs);
  }

  private block(reason: BlockReason, retryAfterMs: number | undefined): Promise<T | F> {
    this.giveBack();
    return this.call.blocked(reason, retryAfterMs, this.breaker?.key);
  }

  private abandon(error: unknown): Promise<never> {
    this.giveBack();
    return Promise.reject(error);
  }

  private ignore(error: unknown): Promise<never> {
    this.end('ignored');
    return Promise.reject(error);
  }

  /** The call will not be made, so it costs nothing. */
  private giveBack(): void {
    if (this.decision) this.call.client.undo(this.decision);
    this.end('ignored');
  }

  private end(outcome: Outcome): void {
    this.count(outcome);
    this.leave(outcome);
  }

  private count(outcome: Outcome): void {
    this.pass?.end(
      outcome,
      this.startedAt !== undefined && this.call.client.clock.now() - this.startedAt >= this.breaker!.rule.slowCallMs,
    );
  }

  private leave(outcome: Outcome | 'timeout'): void {
    this.slot?.leave(outcome);
    this.permit?.release();
  }
}
