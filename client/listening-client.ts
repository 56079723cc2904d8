import { inspect } from 'node:util';
import type { Decision } from '../core/limits/decision.js';
import type { AcquireOptions, CostOption } from './api.js';
import type { GateAnswer, GateOptions, GateRequest } from './gateway/types.js';
import type { Check } from './limits/check.js';
import type { DecisionListener, Refusal } from './telemetry/refusal.js';
import { Client } from './weir.js';

/**
 * A client with an `onDecision`. It is a class of its own so that other clients' hot paths have nothing to test.
 * The listener runs where the caller gets its answer, and so in the caller's asynchronous context.
 */
export class ListeningClient extends Client {
  private warned = false;

  constructor(
    private readonly listener: DecisionListener,
    ...parts: ConstructorParameters<typeof Client>
  ) {
    super(...parts);
  }

  override acquire(rule: string, key?: string, options?: AcquireOptions): Promise<Decision> {
    return super.acquire(rule, key, options).then(this.tell);
  }

  override acquireAll(checks: readonly Check[], options?: Parameters<Client['acquireAll']>[1]): Promise<Decision> {
    return super.acquireAll(checks, options).then(this.tell);
  }

  override tryLocal(rule: string, key?: string, options?: CostOption): Decision | undefined {
    const decision = super.tryLocal(rule, key, options);
    return decision && this.tell(decision);
  }

  override gate(request: GateRequest, options?: GateOptions): GateAnswer | Promise<GateAnswer> {
    const answer = super.gate(request, options);
    return answer instanceof Promise ? answer.then(this.tellOfAnswer) : this.tellOfAnswer(answer);
  }

  override refused(refusal: Refusal): void {
    super.refused(refusal);
    this.tell(refusal);
  }

  private readonly tellOfAnswer = (answer: GateAnswer): GateAnswer => {
    if (answer.decision) this.tell(answer.decision);
    return answer;
  };

  private readonly tell = <Told extends Decision | Refusal>(decision: Told): Told => {
    try {
      const { listener } = this;
      const result = listener(decision) as PromiseLike<unknown> | undefined;
      if (typeof result?.then === 'function') result.then(undefined, this.warn);
    } catch (error) {
      this.warn(error);
    }
    return decision;
  };

  /** Only once, since a listener that fails may do so for every call. */
  private readonly warn = (error: unknown): void => {
    if (this.warned) return;
    this.warned = true;
    const detail = inspect(error);
    process.emitWarning('onDecision failed; calls go on, and no later failure is told', {
      type: 'WeirWarning',
      detail,
    });
  };
}
