import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import type { Decision } from '../../core/limits/decision.js';
import type { Weir } from '../api.js';
import { refuse, UNAVAILABLE, UNLIMITED, withEarlier } from '../gateway/answer.js';
import type { GateAnswer, GateOptions, Quota } from '../gateway/types.js';
import type { Check } from '../limits/check.js';
import { type Framework, IdentityPending, Inbound } from './inbound.js';
import { checkLimitOptions, isThenable, keyText, type LimitOptions } from './options.js';
import { RequestChecks } from './request-checks.js';

export const PLAIN_TEXT = 'text/plain; charset=utf-8';

/** Where a limiter leaves what its headers told, for the next one on the route. */
const TOLD: unique symbol = Symbol.for('weir.told');

interface Shared {
  [TOLD]?: Quota | undefined;
}

export interface Decided {
  /** Of the last limiter that checked a limit for this request. */
  weirDecision?: Decision | undefined;
}

export function hand(request: object, decision: Decision): void {
  (request as Decided).weirDecision = decision;
}

/** A framework goes on to the handler if its callback is given a falsy error, or a word such as `route`. */
export function asError(thrown: unknown): Error {
  return typeof thrown === 'object' && thrown !== null
    ? (thrown as Error)
    : new Error(`an option of the limiter threw ${quote(thrown)}`);
}

/** What all adapters do with a request: `skip`, system protection, then the gate. */
export class MiddlewareCore<R, S, T = S> {
  private readonly checks: RequestChecks<R> | undefined;
  /** Undefined if they depend on the request. */
  private readonly fixed: GateOptions | undefined;

  constructor(
    private readonly weir: Weir,
    private readonly framework: Framework<R, S, T>,
    private readonly options: LimitOptions<R, T>,
    ownOptions: readonly string[] = [],
  ) {
    if (typeof weir?.gate !== 'function') throw invalid(`give a Weir client, awaited, not ${quote(weir)}`);
    checkLimitOptions(options, ownOptions);
    const { policy, rule, rules, headers } = options;
    this.checks = (rule ?? rules) === undefined ? undefined : new RequestChecks(options);
    const checks = this.checks?.fixed;
    this.fixed = this.checks ? checks && { checks, headers } : { policy, headers };
  }

  /** Never throws: a fault is a promise that rejects. */
  decide(request: R, response: S): GateAnswer | Promise<GateAnswer> {
    try {
      const skip = this.options.skip?.(request);
      if (isThenable(skip)) return this.afterSkip(skip, request, response);
      return skip ? UNLIMITED : this.limit(request, response);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** For a request object that may be handled again. */
  forget(request: R): void {
    (this.framework.shared(request) as Shared)[TOLD] = undefined;
  }

  private limit(request: R, response: S): GateAnswer | Promise<GateAnswer> {
    const { priority: read } = this.options;
    const priority = typeof read === 'function' ? read(request) : read;
    if (isThenable(priority)) return this.afterPriority(priority, request, response);
    return this.limitAs(priority, request, response);
  }

  private limitAs(priority: string | null | undefined, request: R, response: S): GateAnswer | Promise<GateAnswer> {
    const { framework, options, fixed } = this;
    const inbound = new Inbound(framework, options, request, response, keyText(priority, 'priority'));
    // First, so that a request that is shed charges no limit, and looks up no key.
    if (options.system) {
      const admission = this.weir.admit({
        priority: inbound.priority,
        request: this.checks ? undefined : inbound,
        policy: options.policy,
      });
      if (!admission.allowed) return refuse(UNAVAILABLE, admission.retryAfterMs);
      framework.whenOver(response, admission.done);
    }
    if (fixed) return this.gate(inbound, fixed);
    const checks = this.checks!.of(request);
    if (checks instanceof Promise) return this.afterChecks(checks, inbound);
    return this.gate(inbound, { checks, headers: options.headers });
  }

  private gate(inbound: Inbound<R, S, T>, options: GateOptions): GateAnswer | Promise<GateAnswer> {
    const answer = this.weir.gate(inbound, options);
    return answer instanceof Promise ? this.afterGate(answer, inbound, options) : this.tell(inbound.request, answer);
  }

  // Each wait has a method of its own, since a closure would cost the requests that do not wait an allocation.
  private async afterSkip(skip: PromiseLike<boolean>, request: R, response: S): Promise<GateAnswer> {
    return (await skip) ? UNLIMITED : this.limit(request, response);
  }

  private async afterPriority(
    priority: PromiseLike<string | null | undefined>,
    request: R,
    response: S,
  ): Promise<GateAnswer> {
    return this.limitAs(await priority, request, response);
  }

  private async afterChecks(checks: Promise<Check[]>, inbound: Inbound<R, S, T>): Promise<GateAnswer> {
    return this.gate(inbound, { checks: await checks, headers: this.options.headers });
  }

  private afterGate(answer: Promise<GateAnswer>, inbound: Inbound<R, S, T>, options: GateOptions): Promise<GateAnswer> {
    return answer.then(
      (made) => this.tell(inbound.request, made),
      (error) =>
        error instanceof IdentityPending ? error.known.then(() => this.gate(inbound, options)) : Promise.reject(error),
    );
  }

  /** With several limiters on a route, the headers tell of the tightest so far. */
  private tell(request: R, answer: GateAnswer): GateAnswer {
    if (answer.decision) this.framework.hand(request, answer.decision);
    if (answer.quota === undefined) return answer;
    const shared: Shared = this.framework.shared(request);
    const earlier = shared[TOLD];
    const told = earlier ? withEarlier(answer, answer.quota, earlier) : answer;
    shared[TOLD] = told.quota;
    return told;
  }
}
