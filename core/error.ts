/** Why `protect` refused a call or cut it short. */
export type ProtectCode =
  | 'timeout'
  | 'breaker-open'
  | 'ramping-up'
  | 'over-limit'
  | 'paused'
  | 'exceeds-capacity'
  | 'bulkhead-full'
  | 'no-instance'
  | 'unavailable';

export type ErrorCode =
  | ProtectCode
  | 'invalid-argument'
  | 'unknown-rule'
  | 'invalid-rules'
  | 'unauthenticated'
  | 'permission-denied'
  | 'conflict'
  | 'not-stored'
  | 'overloaded'
  | 'late'
  | 'closed';

const BRAND: unique symbol = Symbol.for('weir.error');

/** Every error that Weir raises. Branch on `code`; the message is for people. */
export class WeirError extends Error {
  override readonly name: string = 'WeirError';
  /** Of a refusal, if it is known. */
  retryAfterMs?: number | undefined;

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }

  get [BRAND](): true {
    return true;
  }

  /** A process may load both the ES module and the CommonJS form of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: it may be a subclass, which inherits this method
    if (this !== WeirError) return Function.prototype[Symbol.hasInstance].call(this, value);
    return typeof value === 'object' && value !== null && BRAND in value;
  }
}

/** Refusals come in floods, and a stack would be most of their cost. */
export function stackless(code: ErrorCode, message: string, retryAfterMs?: number, cause?: unknown): WeirError {
  const { stackTraceLimit } = Error;
  // Unlike an assignment, this does not throw where built-in objects are frozen.
  Reflect.set(Error, 'stackTraceLimit', 0);
  const error = new WeirError(code, message, cause === undefined ? undefined : { cause });
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  error.retryAfterMs = retryAfterMs;
  return error;
}

/** Users' text as it should stand in a message: quoted, escaped and short. */
export function quote(value: unknown): string {
  if (typeof value !== 'string') return typeof value === 'object' && value !== null ? 'an object' : String(value);
  return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
}

export function unknownRule(rule: unknown, kind: string = 'rule'): WeirError {
  return new WeirError('unknown-rule', `unknown ${kind} ${quote(rule)}`);
}
