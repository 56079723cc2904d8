import { quote } from '../../core/error.js';
import { invalid } from '../../core/input.js';
import { refuse, UNAVAILABLE, withEarlier } from '../gateway/answer.js';
import type { GateAnswer, GateOptions, GateRequest, Quota } from '../gateway/types.js';
import type { Weir } from '../weir.js';
import { checkLimitOptions, keyText, type LimitOptions } from './options.js';

export const PLAIN_TEXT = 'text/plain; charset=utf-8';

/** Where a limiter leaves what its headers told, for the next one on the route. */
const TOLD: unique symbol = Symbol.for('weir.told');

interface Shared {
  [TOLD]?: Quota | undefined;
}

/** How to read one framework's request `R`, and to follow its response `S`. */
export interface Framework<R, S> {
  readonly grpc?: boolean;
  method(request: R): string;
  path(request: R): string;
  header(request: R, name: string): ReturnType<GateRequest['header']>;
  address(request: R, response: S): string | undefined;
  /** An object that every limiter on the route gets for this request. */
  shared(request: R): object;
  /** Calls `done` once, when the response has ended or the caller has gone. */
  whenOver(response: S, done: () => void): void;
  /** For a framework whose `whenOver` may not wait for a streamed body. */
  whenSent?(response: S, done: () => void): void;
}

/** Reads a field only when a policy asks for it. */
class Inbound<R, S> implements GateRequest {
  constructor(
    private readonly core: MiddlewareCore<R, S>,
    private readonly request: R,
    private readonly response: S,
  ) {}

  get method(): string {
    return this.core.framework.method(this.request);
  }

  get path(): string {
    return this.core.framework.path(this.request);
  }

  get address(): string | undefined {
    return this.core.framework.address(this.request, this.response);
  }

  get user(): string | undefined {
    return this.identity('user');
  }

  get apiKey(): string | undefined {
    return this.identity('apiKey');
  }

  get grpc(): boolean | undefined {
    return this.core.framework.grpc;
  }

  header(name: string): ReturnType<GateRequest['header']> {
    return this.core.framework.header(this.request, name);
  }

  onEnd(release: () => void): void {
    const { framework } = this.core;
    (framework.whenSent ?? framework.whenOver)(this.response, release);
  }

  /** Where the app says who is calling, a caller that it does not know must not be able to name itself in a header. */
  private identity(option: 'user' | 'apiKey'): string | undefined {
    const read = this.core.options[option];
    return read && (keyText(read(this.request), option) ?? '');
  }
}

/** What all adapters do with a request: system protection, then the gate. */
export class MiddlewareCore<R, S> {
  /** Undefined if they depend on the request. */
  private readonly fixed: GateOptions | undefined;

  constructor(
    private readonly weir: Weir,
    readonly framework: Framework<R, S>,
    readonly options: LimitOptions<R>,
    ownOptions: readonly string[] = [],
  ) {
    if (typeof weir?.gate !== 'function') throw invalid(`give a Weir client, awaited, not ${quote(weir)}`);
    checkLimitOptions(options, ownOptions);
    const { policy, rule, key = '', cost, headers } = options;
    if (rule === undefined) this.fixed = { policy, headers };
    else if (typeof key !== 'function' && typeof cost !== 'function') {
      this.fixed = { checks: [{ rule, key, cost }], headers };
    }
  }

  /** Never throws: a fault is a promise that rejects. */
  decide(request: R, response: S): GateAnswer | Promise<GateAnswer> {
    try {
      // First, so that a request that is shed charges no limit.
      if (this.options.system) {
        const admission = this.weir.admit();
        if (!admission.allowed) return refuse(UNAVAILABLE, admission.retryAfterMs);
        this.framework.whenOver(response, admission.done);
      }
      const answer = this.weir.gate(new Inbound(this, request, response), this.fixed ?? this.optionsFor(request));
      return answer instanceof Promise ? answer.then((made) => this.tell(request, made)) : this.tell(request, answer);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** For a request object that may be handled again. */
  forget(request: R): void {
    (this.framework.shared(request) as Shared)[TOLD] = undefined;
  }

  /** With several limiters on a route, the headers tell of the tightest so far. */
  private tell(request: R, answer: GateAnswer): GateAnswer {
    if (answer.quota === undefined) return answer;
    const shared: Shared = this.framework.shared(request);
    const earlier = shared[TOLD];
    const told = earlier ? withEarlier(answer, answer.quota, earlier) : answer;
    shared[TOLD] = told.quota;
    return told;
  }

  private optionsFor(request: R): GateOptions {
    const { rule, key, cost, headers } = this.options;
    const check = {
      rule: rule!,
      key: (typeof key === 'function' ? keyText(key(request), 'key') : key) ?? '',
      cost: typeof cost === 'function' ? cost(request) : cost,
    };
    return { checks: [check], headers };
  }
}
