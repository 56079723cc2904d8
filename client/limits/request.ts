import type { Decision } from '../../core/limits/decision.js';
import type { Verdict } from '../../core/limits/step.js';
import type { Waiter } from '../../runtime/batcher.js';
import type { AcquireMode } from './check.js';
import type { PendingCheck } from './pending-check.js';

interface Decider {
  answered(request: Request, verdicts: readonly Verdict[], offset: number, startedAt: number): void;
  unanswered(request: Request): void;
}

/** A request that is being decided. It is its own waiter in a batch, which saves the hot path two closures. */
export class Request implements Waiter {
  /** Set if it was decided before anyone had to wait. */
  decision: Decision | undefined = undefined;
  private onDecision: ((decision: Decision) => void) | undefined = undefined;
  private onError: ((error: unknown) => void) | undefined = undefined;

  constructor(
    private readonly limiter: Decider,
    readonly parts: readonly PendingCheck[],
    readonly mode: AcquireMode,
  ) {}

  promise(): Promise<Decision> {
    return new Promise((resolve, reject) => {
      this.onDecision = resolve;
      this.onError = reject;
    });
  }

  resolve(decision: Decision): void {
    if (this.onDecision) this.onDecision(decision);
    else this.decision = decision;
  }

  /** Only the cluster's answer rejects, and by then there is a promise. */
  reject(error: unknown): void {
    this.onError!(error);
  }

  answer(verdicts: readonly Verdict[], offset: number, startedAt: number): void {
    this.limiter.answered(this, verdicts, offset, startedAt);
  }

  fail(): void {
    this.limiter.unanswered(this);
  }
}
