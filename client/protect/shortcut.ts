import type { Pass } from '../breakers/local-breaker.js';
import { Attempt } from './attempt.js';
import { Call } from './call.js';
import { Context, invoke } from './context.js';
import type { Dependency } from './dependency.js';
import type { CallContext, ProtectOptions } from './options.js';
import type { Services } from './services.js';

/**
 * The fast path of `protect`, for a rule that has only a breaker, which is closed. It calls `fn` directly, and builds
 * a `Call` only if that throws. Undefined, with nothing done, for any other call.
 */
export function shortcut<T, F>(
  client: Services,
  dependency: Dependency,
  fn: (context: CallContext) => T | PromiseLike<T>,
  options: ProtectOptions<T, F>,
): Promise<T | F> | undefined {
  if (!dependency.breakerOnly || options.signal || options.instances || options.isFailureResult) return undefined;
  if (options.cacheKey !== undefined || options.retryAfter) return undefined;
  const breaker = dependency.breaker(client.breakers, options.key ?? '');
  if (!breaker.passesAll) return undefined;
  const pass = breaker.enter() as Pass;
  return invoke(fn, new Context(1, '', undefined)).then<T, T | F>(dependency.successOf(pass), (error) => {
    const call = new Call(client, dependency, fn, options);
    call.attempts = 1;
    return new Attempt(call, breaker, '', pass).threw(error);
  });
}
