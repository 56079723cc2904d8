export type ErrorCode = 'invalid-argument' | 'unknown-rule' | 'invalid-rules' | 'unavailable' | 'closed';

/** Every error that Weir raises. Branch on `code`; the message is for people. */
export class WeirError extends Error {
  override readonly name: string = 'WeirError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

/** Users' text as it should stand in a message: quoted, escaped and short. */
export function quote(value: unknown): string {
  if (typeof value !== 'string') return typeof value === 'object' && value !== null ? 'an object' : String(value);
  return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
}

export function unknownRule(rule: unknown, kind: string = 'rule'): WeirError {
  return new WeirError('unknown-rule', `unknown ${kind} ${quote(rule)}`);
}
