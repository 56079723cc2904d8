import type { EventEmitter } from 'node:events';
import {
  type InterceptingListener,
  type InterceptorOptions,
  type Metadata,
  type NextCall,
  propagate,
  type StatusObject,
  status,
} from '@grpc/grpc-js';
import { type ErrorCode, WeirError } from '../../core/error.js';
import { systemClock } from '../../runtime/clock.js';
import { LONGEST_TIMER_MS } from '../../runtime/deadline.js';
import type { Weir } from '../api.js';
import { PUSHBACK, plainStatus, refusalStatus } from './grpc-status.js';

type InterceptedCall = ReturnType<NextCall>;

export type FlowOption = string | ((path: string, metadata: Metadata) => string | undefined) | undefined;

export interface Terms {
  readonly tenant: FlowOption;
  readonly priority: FlowOption;
  readonly breaker: string;
  readonly key: string | undefined;
  readonly failureCodes: readonly status[];
  readonly repeatable: boolean;
}

const REFUSALS: Partial<Record<ErrorCode, status>> = {
  timeout: status.DEADLINE_EXCEEDED,
  'over-limit': status.RESOURCE_EXHAUSTED,
  paused: status.RESOURCE_EXHAUSTED,
  'exceeds-capacity': status.RESOURCE_EXHAUSTED,
  'bulkhead-full': status.RESOURCE_EXHAUSTED,
  'breaker-open': status.UNAVAILABLE,
  'ramping-up': status.UNAVAILABLE,
  unavailable: status.UNAVAILABLE,
  closed: status.UNAVAILABLE,
};
/** These say nothing of the dependency's health, either way. */
const NEUTRAL: readonly status[] = [status.CANCELLED, status.RESOURCE_EXHAUSTED];

/** How an attempt ended, with what was held back from the caller in case another followed. */
class Ending {
  constructor(
    readonly status: StatusObject,
    readonly headers?: Metadata,
    readonly messages: readonly unknown[] = [],
  ) {}

  /** As on a grpc-js error, where `protect` looks for a pushback. */
  get code(): status {
    return this.status.code;
  }

  get metadata(): Metadata {
    return this.status.metadata;
  }
}

function endingOf(error: unknown): Ending {
  if (error instanceof Ending) return error;
  if (!(error instanceof WeirError)) return new Ending(plainStatus(status.INTERNAL, String(error)));
  const code = REFUSALS[error.code] ?? status.INTERNAL;
  const { message, retryAfterMs } = error;
  const refusal = retryAfterMs === undefined ? plainStatus(code, message) : refusalStatus(code, message, retryAfterMs);
  refusal.metadata.set('weir-reason', error.code);
  return new Ending(refusal);
}

/**
 * One call as its caller sees it, over the attempts that `protect` makes. A stream of responses may last for ever,
 * so it is protected only until the server's headers arrive.
 */
export class ProtectedCall implements InterceptedCall {
  private readonly cancelling = new AbortController();
  /** What the caller has done that an attempt has yet to do. */
  private readonly actions: ((call: InterceptedCall) => void)[] = [];
  /** grpc-js keeps it by the system's clock, whichever clock the client has. */
  private readonly deadline: number;
  private listener: Partial<InterceptingListener> = {};
  private inFlight: InterceptedCall | undefined;
  private last: InterceptedCall | undefined;
  /** A stream of responses has begun, so no attempt follows. */
  private streaming = false;

  constructor(
    private readonly weir: Weir,
    private readonly terms: Terms,
    private readonly options: InterceptorOptions,
    private readonly nextCall: NextCall,
  ) {
    const inherited = this.parent(propagate.DEADLINE)?.getDeadline();
    this.deadline = Math.min(Number(options.deadline ?? Infinity), Number(inherited ?? Infinity));
  }

  start(metadata: Metadata, listener: Partial<InterceptingListener> = {}): void {
    this.listener = listener;
    const { breaker, key, failureCodes } = this.terms;
    const { path } = this.options.method_definition;
    const [tenant, priority] = [this.terms.tenant, this.terms.priority].map((given) =>
      typeof given === 'function' ? given(path, metadata) : given,
    );
    const leftMs = this.deadline - systemClock.wallNow();
    // An attempt in flight meets the deadline by itself, and that counts as a failure.
    const expire = (): unknown => this.inFlight ?? this.cancelWithStatus(status.DEADLINE_EXCEEDED, 'Deadline exceeded');
    const timer = leftMs < LONGEST_TIMER_MS ? systemClock.after(Math.max(0, leftMs), expire) : undefined;
    const orphaned = (): void => this.cancelWithStatus(status.CANCELLED, 'Cancelled by parent call');
    const parent: EventEmitter | undefined = this.parent(propagate.CANCELLATION);
    parent?.on('cancelled', orphaned);
    if (leftMs <= 0) expire();
    this.weir
      .protect(breaker, ({ signal }) => this.attempt(metadata.clone(), signal), {
        key,
        tenant,
        priority,
        signal: this.cancelling.signal,
        isFailure: (error) => error instanceof Ending && failureCodes.includes(error.status.code),
        canRetry: (error) => this.canRetry(error),
      })
      .catch(endingOf)
      .then((ending) => {
        timer?.cancel();
        parent?.off('cancelled', orphaned);
        // What the caller's callback throws is an uncaught exception, as it is without the interceptor.
        if (ending && !this.streaming) systemClock.afterTick(() => this.deliver(ending));
      });
  }

  sendMessageWithContext(context: Parameters<InterceptedCall['sendMessageWithContext']>[0], message: unknown): void {
    let given = context;
    this.act((call) => {
      call.sendMessageWithContext(given, message);
      given = { ...context, callback: undefined };
    });
  }

  sendMessage(message: unknown): void {
    this.sendMessageWithContext({}, message);
  }

  halfClose(): void {
    this.act((call) => call.halfClose());
  }

  startRead(): void {
    this.act((call) => call.startRead());
  }

  cancelWithStatus(code: status, details: string): void {
    this.inFlight?.cancelWithStatus(code, details);
    this.cancelling.abort(new Ending(plainStatus(code, details)));
  }

  getPeer(): string {
    return this.last?.getPeer() ?? 'unknown';
  }

  getAuthContext(): ReturnType<InterceptedCall['getAuthContext']> {
    return this.last?.getAuthContext() ?? null;
  }

  private parent(flag: propagate): InterceptorOptions['parent'] {
    return (this.options.propagate_flags ?? propagate.DEFAULTS) & flag ? this.options.parent : undefined;
  }

  private act(action: (call: InterceptedCall) => void): void {
    if (this.last === undefined || (this.terms.repeatable && !this.streaming)) this.actions.push(action);
    if (this.inFlight) action(this.inFlight);
  }

  private canRetry(error: unknown): boolean {
    if (!this.terms.repeatable || systemClock.wallNow() >= this.deadline) return false;
    if (!(error instanceof Ending)) return true;
    // A server that pushes back has asked for a wait that the rule's backoff would not keep.
    return error.status.code === status.UNAVAILABLE && error.status.metadata.get(PUSHBACK).length === 0;
  }

  /** Resolves to nothing once a stream of responses is the caller's. */
  private attempt(metadata: Metadata, signal: AbortSignal): Promise<Ending | undefined> {
    const { terms, listener } = this;
    const { responseStream } = this.options.method_definition;
    const call = this.nextCall(this.options);
    this.inFlight = this.last = call;
    return new Promise((resolve, reject) => {
      const messages: unknown[] = [];
      let headers: Metadata | undefined;
      let open = false;
      signal.onabort = () => {
        this.inFlight = undefined;
        call.cancelWithStatus(status.CANCELLED, 'Cancelled on client');
      };
      call.start(metadata, {
        onReceiveMetadata: (received) => {
          if (signal.aborted) return;
          open = this.streaming = responseStream;
          if (open) resolve(undefined);
          if (open || !terms.repeatable) listener.onReceiveMetadata?.(received);
          else headers = received;
        },
        onReceiveMessage: (message) => (open ? listener.onReceiveMessage?.(message) : messages.push(message)),
        onReceiveStatus: (received) => {
          if (this.inFlight === call) this.inFlight = undefined;
          const ending = new Ending(received, headers, messages);
          if (open) listener.onReceiveStatus?.(received);
          else if (terms.failureCodes.includes(received.code) || NEUTRAL.includes(received.code)) reject(ending);
          else resolve(ending);
        },
      });
      for (const action of terms.repeatable ? this.actions : this.actions.splice(0)) action(call);
    });
  }

  private deliver({ headers, messages, status }: Ending): void {
    if (headers) this.listener.onReceiveMetadata?.(headers);
    for (const message of messages) this.listener.onReceiveMessage?.(message);
    this.listener.onReceiveStatus?.(status);
  }
}
