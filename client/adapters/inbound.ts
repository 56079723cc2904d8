import type { Decision } from '../../core/limits/decision.js';
import type { GateRequest } from '../gateway/types.js';
import { isThenable, keyText, type LimitOptions } from './options.js';

/** How to read one framework's request `R`, and to follow its response `S`. `refundIf` is shown that as a `T`. */
export interface Framework<R, S, T = S> {
  readonly grpc?: boolean;
  method(request: R): string;
  path(request: R): string;
  header(request: R, name: string): ReturnType<GateRequest['header']>;
  address(request: R, response: S): string | undefined;
  /** An object that every limiter on the route gets for this request. */
  shared(request: R): object;
  /** Puts the decision where the application looks for it. */
  hand(request: R, decision: Decision): void;
  /** Calls `done` once, when the response has ended or the caller has gone. */
  whenOver(response: S, done: () => void): void;
  /** For a framework whose `whenOver` may not wait for a streamed body. */
  whenSent?(response: S, done: () => void): void;
  /** Calls `done` if the application answers. If the caller goes first, the response may still have its default status. */
  whenAnswered(response: S, done: (answer: T) => void): void;
}

/** Thrown through the gate, before it charges anything, when a policy reads an identity that is still a promise. */
export class IdentityPending {
  constructor(readonly known: PromiseLike<unknown>) {}
}

/** A framework's request as the gate sees it. It reads a field only when a policy asks for it. */
export class Inbound<R, S, T> implements GateRequest {
  /** The identities that had to be awaited. */
  private awaited: { user?: string; apiKey?: string; tenant?: string } | undefined = undefined;

  constructor(
    private readonly framework: Framework<R, S, T>,
    private readonly options: LimitOptions<R, T>,
    readonly request: R,
    private readonly response: S,
    readonly priority: string | undefined,
  ) {}

  get method(): string {
    return this.framework.method(this.request);
  }

  get path(): string {
    return this.framework.path(this.request);
  }

  get address(): string | undefined {
    return this.framework.address(this.request, this.response);
  }

  get user(): string | undefined {
    return this.identity('user');
  }

  get apiKey(): string | undefined {
    return this.identity('apiKey');
  }

  get tenant(): string | undefined {
    return this.options.tenant === undefined ? undefined : this.identity('tenant');
  }

  get grpc(): boolean | undefined {
    return this.framework.grpc;
  }

  get onCharged(): GateRequest['onCharged'] {
    return this.options.refundIf && this.refundWhenDue;
  }

  header(name: string): ReturnType<GateRequest['header']> {
    return this.framework.header(this.request, name);
  }

  onEnd(release: () => void): void {
    const { framework } = this;
    (framework.whenSent ?? framework.whenOver)(this.response, release);
  }

  private refundWhenDue(refund: () => void): void {
    this.framework.whenAnswered(this.response, async (answer) => {
      try {
        if (await this.options.refundIf!(this.request, answer)) refund();
      } catch (error) {
        // The response has gone, so no error handler can take this.
        process.emitWarning(`refundIf failed, so the request stays charged: ${error}`, 'WeirWarning');
      }
    });
  }

  /** Where the app says who is calling, a caller that it does not know must not be able to name itself in a header. */
  private identity(option: 'user' | 'apiKey' | 'tenant'): string | undefined {
    const read = this.options[option];
    if (typeof read !== 'function') return read;
    const value = this.awaited?.[option] ?? read(this.request);
    if (!isThenable(value)) return keyText(value, option) ?? '';
    throw new IdentityPending(
      Promise.resolve(value).then((known) => {
        this.awaited = { ...this.awaited, [option]: keyText(known, option) ?? '' };
      }),
    );
  }
}
