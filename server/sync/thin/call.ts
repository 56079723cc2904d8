import type { GateOptions, GateRequest, HeaderStyle } from '../../../client/gateway/types.js';
import { checkLength, invalid } from '../../../core/input.js';
import type { Decision } from '../../../core/limits/decision.js';
import type * as wire from '../../../proto/gen/weir/v1/limiter.js';
import type { AcquireRequest, AcquireResponse, Answer, Call, GateAnswer } from '../../../proto/gen/weir/v1/limiter.js';
import type { Caller } from '../../access/caller.js';
import { policiesFor } from '../../access/documents.js';
import { acquire, decideChecks, responseOf, type UnaryCall } from '../../engine/acquire.js';
import type { Engine } from '../../engine/engine.js';
import { summarizeLimit } from './summary.js';

/** Reading an odd path takes time, in which no other client is served. */
const MAX_INPUT = 131_072;

function requestOf(inputs: Readonly<Record<string, string>>, onListed: GateRequest['onListed']): GateRequest {
  const size = Object.values(inputs).reduce((sum, { length }) => sum + length, 0);
  checkLength(size, "characters of a gate's inputs", MAX_INPUT);
  const input = (name: string): string | undefined => (Object.hasOwn(inputs, name) ? inputs[name] : undefined);
  return {
    method: input(':method') ?? '',
    path: input(':path') ?? '',
    address: input(':address'),
    user: input(':user'),
    apiKey: input(':api-key'),
    tenant: input(':tenant'),
    priority: input(':priority'),
    grpc: input(':grpc') !== undefined,
    header: input,
    onListed,
  };
}

/** One call of a thin client, from its arrival until its answer. */
export class ThinCall implements UnaryCall {
  readonly batched = true;
  private decision: Decision | undefined = undefined;
  private probe = '';
  private onCancel: (() => void) | undefined = undefined;

  constructor(
    private readonly call: Call,
    private readonly engine: Engine,
    private readonly caller: Caller,
    private readonly client: string,
  ) {}

  get id(): number {
    return this.call.id;
  }

  /** Only for an `acquire`. */
  get request(): AcquireRequest {
    return this.call.acquire!;
  }

  /** The client itself says when it gives up. */
  getDeadline(): number {
    return Number.POSITIVE_INFINITY;
  }

  on(_: 'cancelled', listener: () => void): void {
    this.onCancel = listener;
  }

  decided(decision: Decision): void {
    this.decision = decision;
  }

  /** Never rejects. `fail` makes the answer of a call that is at fault. */
  answer(fail: (id: number, error: unknown) => Answer): Promise<Answer> {
    const { engine, caller } = this;
    const { id, acquire: request, gate } = this.call;
    const failed = (error: unknown): Answer => fail(id, error);
    if (!request === !gate) return Promise.resolve(failed(invalid('a call needs either acquire or gate')));
    if (!request) return this.gate(gate!).catch(failed);
    request.client = this.client;
    if (request.breaker) return this.askBreaker().catch(failed);
    return decideChecks(engine, this, caller).then((decision) => {
      this.decision = decision;
      return { id, decision: this.withSummaries(responseOf(decision)) };
    }, failed);
  }

  /** Ends any wait. */
  cancel(): void {
    this.onCancel?.();
  }

  /** Gives back what it took, since its answer will not be sent. */
  async undo(): Promise<void> {
    const { decision, probe, engine, call } = this;
    if (decision?.allowed) engine.client.undo(decision);
    if (probe !== '') await engine.gate.giveBack(call.acquire!.breaker!, this.client, { allowed: true, probe });
  }

  private async askBreaker(): Promise<Answer> {
    const response = await acquire(this.engine, this, this.caller);
    this.probe = response.probe;
    return { id: this.id, decision: this.withSummaries(response) };
  }

  private async gate({ inputs, policies, headers: style }: wire.GateRequest): Promise<Answer> {
    const { engine, caller } = this;
    const named = policies.length > 0 ? policies : undefined;
    const options: GateOptions = {
      policy: caller.grant ? policiesFor(caller.grant, engine.view.rules.document.policies ?? {}, named) : named,
      headers: (style || undefined) as HeaderStyle | undefined,
    };
    const lists: Pick<GateAnswer, 'allowedBy' | 'deniedBy' | 'banned'> = { allowedBy: [], deniedBy: '' };
    const request = requestOf(inputs, (list, rule, key) => {
      if (list === 'allowed') lists.allowedBy.push(rule);
      else if (list === 'denied') lists.deniedBy = rule;
      else lists.banned = { rule, key };
    });
    const { allowed, status, message, headers, retryAfterMs, decision } = await engine.applyPolicies(
      request,
      options,
      caller,
    );
    this.decision = decision;
    return {
      id: this.id,
      decision: decision && this.withSummaries(responseOf(decision)),
      gate: { status, message, headers, retryAfterMs: allowed ? undefined : retryAfterMs, ...lists },
    };
  }

  private withSummaries(response: AcquireResponse, decision: Decision | undefined = this.decision): AcquireResponse {
    if (decision === undefined) return response;
    const rule = this.engine.view.rules.limits.get(decision.rule);
    const limit = rule?.limitFor(decision.key, decision.terms);
    if (limit && limit !== rule!.base) response.summary = summarizeLimit(limit);
    for (let i = 0; i < response.checks.length; i++) this.withSummaries(response.checks[i]!, decision.checks![i]);
    return response;
  }
}
