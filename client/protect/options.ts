import { type ProtectCode, quote } from '../../core/error.js';
import { checkFunction, checkKey, checkOptionNames, invalid } from '../../core/input.js';

/** What a protected function is told about one attempt. */
export interface CallContext {
  /** Aborts on the timeout, or when the caller's signal does. */
  readonly signal: AbortSignal;
  /** 1 for the first. */
  readonly attempt: number;
  /** The one chosen among `instances`; empty without them. */
  readonly instance: string;
}

export type FallbackReason = 'failed' | ProtectCode;

/** Why a fallback runs. */
export interface Why<T = unknown> {
  readonly reason: FallbackReason;
  /** What the call threw, or else the WeirError that `protect` would reject with. Undefined for a failed result. */
  readonly error: unknown;
  /** The result that `isFailureResult` called a failure. */
  readonly result: T | undefined;
  readonly retryAfterMs: number | undefined;
  /** The last success with this `key` and `cacheKey`, if it is young enough. */
  readonly lastGood: { readonly value: T; readonly ageMs: number } | undefined;
}

export interface ProtectOptions<T = unknown, F = T> {
  /** Gives the breaker a state of its own for this key, such as a host or a tenant. */
  key?: string | undefined;
  /** The key for the breaker's `limit` and `concurrency` rules; `key` by default. */
  limitKey?: string | undefined;
  /** Cancels the call: `protect` rejects with the signal's reason, and no fallback runs. */
  signal?: AbortSignal | undefined;
  /** Answers in place of a call that failed or was refused. */
  fallback?: ((why: Why<T>) => F | PromiseLike<F>) | undefined;
  /** By default every error is a failure. Any other is rethrown as it is and counts as nothing. */
  isFailure?: ((error: unknown) => boolean) | undefined;
  /** By default no result is a failure. With no fallback, a failed result is returned all the same. */
  isFailureResult?: ((result: T) => boolean) | undefined;
  /** By default the rule's `retry` applies to every failure. Gets the error, or undefined for a failed result. */
  canRetry?: ((error: unknown) => boolean) | undefined;
  /** Keeps the last good result under this name, for the fallback. */
  cacheKey?: string | undefined;
  /** The dependency's instances, or a function that is asked for them before each attempt. */
  instances?: readonly string[] | (() => readonly string[] | PromiseLike<readonly string[]>) | undefined;
  /** Calls with the same one go to the same instance, for as long as it is healthy. */
  hashKey?: string | undefined;
}

const NAMES: readonly (keyof ProtectOptions)[] = [
  'key',
  'fallback',
  'signal',
  'limitKey',
  'isFailure',
  'isFailureResult',
  'canRetry',
  'cacheKey',
  'instances',
  'hashKey',
];

export function checkOptions<T, F>(options: ProtectOptions<T, F>): void {
  if (typeof options !== 'object' || options === null) {
    throw invalid(`the options must be an object, not ${quote(options)}`);
  }
  checkOptionNames(options, NAMES);
  const { key, limitKey, signal, fallback, isFailure, isFailureResult, cacheKey, instances, hashKey } = options;
  if (key !== undefined) checkKey(key);
  if (limitKey !== undefined) checkKey(limitKey, 'limitKey');
  if (cacheKey !== undefined) checkKey(cacheKey, 'cacheKey');
  if (hashKey !== undefined) checkKey(hashKey, 'hashKey');
  if (fallback !== undefined) checkFunction(fallback, 'fallback');
  if (isFailure !== undefined) checkFunction(isFailure, 'isFailure');
  if (isFailureResult !== undefined) checkFunction(isFailureResult, 'isFailureResult');
  if (options.canRetry !== undefined) checkFunction(options.canRetry, 'canRetry');
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw invalid(`signal must be an AbortSignal, not ${quote(signal)}`);
  }
  if (hashKey !== undefined && instances === undefined) throw invalid('hashKey needs instances to choose among');
}
