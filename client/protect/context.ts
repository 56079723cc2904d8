import type { Decision } from '../../core/limits/decision.js';
import type { CallContext } from './options.js';

/** Makes its signal only when it is read, since that costs more than all the rest of a call. */
export class Context implements CallContext {
  private controller: AbortController | undefined = undefined;

  constructor(
    readonly attempt: number,
    readonly instance: string,
    readonly decision: Decision | undefined,
  ) {}

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    return this.controller.signal;
  }

  static abort(context: Context, reason: unknown): void {
    context.controller ??= new AbortController();
    context.controller.abort(reason);
  }
}

/** A promise also if `fn` returns or throws at once. */
export function invoke<T>(fn: (context: CallContext) => T | PromiseLike<T>, context: Context): Promise<T> {
  try {
    return Promise.resolve(fn(context));
  } catch (error) {
    return Promise.reject(error);
  }
}
