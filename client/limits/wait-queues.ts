import { checkAmount, invalid, MAX_WAIT_MS } from '../../core/input.js';
import type { Decision } from '../../core/limits/decision.js';
import { CHARGE, counterId } from '../../core/limits/step.js';
import { onAbort } from '../../runtime/cancel.js';
import type { Check, Limiter } from './limiter.js';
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

interface Caller {
  readonly checks: readonly Check[];
  /** When it stops waiting in line; NaN if it does not wait. */
  readonly until: number;
  /** The latest turn that it takes in a leaky bucket's queue. */
  readonly latestTurn: number;
  readonly resolve: (decision: Decision) => void;
  readonly reject: (error: unknown) => void;
  line: Line | undefined;
  trying: boolean;
  done: boolean;
  timer: NodeJS.Timeout | undefined;
}

/** The callers that wait for one key, first come first served. */
interface Line {
  readonly id: string;
  readonly callers: Set<Caller>;
  refusal: Decision;
  retryAt: number;
  wake: () => void;
}

/** The line's refusal was made for another caller, whose cost and other keys must not show. */
function refusalFor({ checks }: Caller, line: Line): Decision {
  const { checks: _, ...refusal } = line.refusal;
  const cost = checks.find(({ rule, key }) => rule === refusal.rule && key === refusal.key)?.cost ?? 1;
  const own = { ...refusal, cost, retryAfterMs: Math.max(1, Math.ceil(line.retryAt - performance.now())) };
  return checks.length > 1 ? { ...own, checks: [own] } : own;
}

/** Lets callers wait for tokens. Nobody is charged until admitted, so giving up is free. */
export class Lines {
  private readonly lines = new Map<string, Line>();
  private waiting = 0;
  private closed = false;

  constructor(
    private readonly limiter: Limiter,
    private readonly settlements: Settlements,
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
        const latestTurn = performance.now() + Math.min(maxWaitMs ?? withinMs, withinMs);
        const caller: Caller = {
          checks,
          until: maxWaitMs === undefined ? Number.NaN : latestTurn,
          latestTurn,
          resolve,
          reject,
          line: undefined,
          trying: false,
          done: false,
          timer: undefined,
        };
        const abort = (): void => {
          this.leave(caller);
          reject(signal?.reason);
        };
        if (signal) unwatch = onAbort(signal, abort);
        const line = maxWaitMs ? this.lineFor(checks) : undefined;
        if (line) this.join(caller, refusalFor(caller, line), line.retryAt);
        else this.attempt(caller);
      });
    } finally {
      unwatch?.();
    }
  }

  /** Tokens have come back to a key, so the first in its line tries at once. */
  wake(rule: string, key: string): void {
    const line = this.lines.size === 0 ? undefined : this.lines.get(counterId(rule, key));
    if (line === undefined) return;
    line.retryAt = 0;
    line.wake();
  }

  /** Refuses everyone who still waits. */
  close(): void {
    this.closed = true;
    for (const line of this.lines.values()) for (const caller of line.callers) this.giveUp(caller);
  }

  private lineFor(checks: readonly Check[]): Line | undefined {
    if (this.lines.size === 0 || !this.limiter.canPass(checks)) return undefined;
    return checks.map(({ rule, key }) => this.lines.get(counterId(rule, key))).find((line) => line !== undefined);
  }

  /** Resolves to the decision, or to nothing if the request was at fault. */
  private async attempt(caller: Caller): Promise<Decision | undefined> {
    const maxDelayMs = Math.max(0, caller.latestTurn - performance.now());
    caller.trying = true;
    try {
      const decision = await this.limiter.decide(caller.checks, { operation: CHARGE, maxDelayMs, counted: false });
      caller.trying = false;
      if (caller.done) this.settlements.undo(decision);
      else if (decision.allowed) this.answer(caller, decision);
      else this.join(caller, decision, performance.now() + (decision.retryAfterMs ?? Number.POSITIVE_INFINITY));
      return decision;
    } catch (error) {
      this.leave(caller);
      caller.reject(error);
      return undefined;
    }
  }

  /** Puts a caller in the line of the key that refused, unless the tokens cannot come in time. */
  private join(caller: Caller, refusal: Decision, retryAt: number): void {
    const full = caller.line === undefined && this.waiting >= MAX_WAITING;
    if (!(retryAt <= caller.until) || full || this.closed) {
      this.answer(caller, refusal);
      return;
    }
    const id = counterId(refusal.rule, refusal.key);
    const existing = this.lines.get(id);
    const line = existing ?? { id, callers: new Set<Caller>(), refusal, retryAt, wake: (): void => {} };
    if (caller.line !== line) {
      this.stepOut(caller);
      caller.line = line;
      line.callers.add(caller);
      this.waiting++;
    } else if (line.callers.values().next().value === caller) {
      line.refusal = refusal;
      line.retryAt = retryAt;
    }
    caller.timer ??= setTimeout(() => this.giveUp(caller), caller.until - performance.now());
    if (existing === undefined) {
      this.lines.set(id, line);
      this.serve(line);
    }
  }

  private async serve(line: Line): Promise<void> {
    let spare = 0;
    while (line.callers.size > 0) {
      const napMs = Math.min(LONGEST_NAP_MS, line.retryAt - performance.now());
      if (napMs > 0) {
        await new Promise<void>((wake) => {
          line.wake = wake;
          setTimeout(wake, napMs).unref();
        });
      }
      const decisions = await Promise.all(this.front(line, spare).map((caller) => this.attempt(caller)));
      const last = decisions.at(-1);
      spare = last?.allowed ? last.remaining : 0;
    }
    this.lines.delete(line.id);
  }

  /** The first caller, and as many after it as `spare` tokens will cover. */
  private front(line: Line, spare: number): Caller[] {
    const front: Caller[] = [];
    let left = spare;
    for (const caller of line.callers) {
      left -= Math.max(...caller.checks.map((check) => check.cost ?? 1));
      if (front.length > 0 && (left < 0 || front.length === MAX_RELEASED)) break;
      front.push(caller);
    }
    return front;
  }

  /** A try that is under way has the last word. */
  private giveUp(caller: Caller): void {
    const { line } = caller;
    if (caller.trying || line === undefined) return;
    this.answer(caller, refusalFor(caller, line));
  }

  private answer(caller: Caller, decision: Decision): void {
    this.leave(caller);
    this.limiter.rules.count(decision);
    caller.resolve(decision);
  }

  private leave(caller: Caller): void {
    caller.done = true;
    clearTimeout(caller.timer);
    this.stepOut(caller);
  }

  private stepOut(caller: Caller): void {
    const { line } = caller;
    if (line === undefined) return;
    // The retry time was the first caller's. The next may need fewer tokens.
    if (line.callers.values().next().value === caller) {
      line.retryAt = 0;
      line.wake();
    }
    line.callers.delete(caller);
    caller.line = undefined;
    this.waiting--;
  }
}
