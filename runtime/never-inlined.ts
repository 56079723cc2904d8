/**
 * For the slow side of a very fast path. V8 inlines only so much into one function, and if the slow side ran often at the
 * start, it gets that room for good. V8 never inlines a call through a proxy.
 */
export function neverInlined<F extends (...args: never[]) => unknown>(fn: F): F {
  return new Proxy(fn, {});
}
