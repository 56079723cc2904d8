import { type ProtectCode, quote } from '../../core/error.js';
import {
  checkAmount,
  checkCount,
  checkFunction,
  checkKey,
  checkOptionNames,
  invalid,
  MAX_WAIT_MS,
} from '../../core/input.js';
import type { Decision } from '../../core/limits/decision.js';
import { FLOW_NAMES, type Flow, flowIn } from '../../core/limits/flow.js';

/** What a protected function is told about one attempt. */
export interface CallContext {
  /** Aborts on the timeout, or when the caller's signal does. */
  readonly signal: AbortSignal;
  /** 1 for the first. */
  readonly attempt: number;
  /** The one chosen among `instances`; empty without them. */
  readonly instance: string;
  /** That of the `limit` rule for this attempt, if there is one. Give it to `settle` once the true cost is known. */
  readonly decision: Decision | undefined;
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

export interface ProtectOptions<T = unknown, F = T> extends Flow {
  /** Gives the breaker a state of its own for this key, such as a host or a tenant. */
  key?: string | undefined;
  /** The key for the breaker's `limit` and `concurrency` rules; `key` by default. */
  limitKey?: string | undefined;
  /** The tokens that each attempt takes from the `limit` rule; 1 by default. */
  cost?: number | undefined;
  /** How long each attempt may wait for those tokens. By default the rule's `maxWait`, or not at all. */
  maxWaitMs?: number | undefined;
  /**
   * Whether the dependency's Retry-After pauses the key of `limit`. By default it does if the rule has `maxPause`.
   * A function is given each attempt's result or error, and gives the milliseconds that it asks for, if any.
   */
  retryAfter?: boolean | ((outcome: { result?: T; error?: unknown }) => number | null | undefined) | undefined;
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
  'cost',
  'maxWaitMs',
  'retryAfter',
  ...FLOW_NAMES,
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
  const { cost, maxWaitMs, retryAfter } = options;
  if (cost !== undefined) checkCount(cost, 'cost');
  if (maxWaitMs !== undefined) checkAmount(maxWaitMs, 'maxWaitMs', MAX_WAIT_MS);
  if (retryAfter !== undefined && typeof retryAfter !== 'boolean' && typeof retryAfter !== 'function') {
    throw invalid(`retryAfter must be true, false or a function, not ${quote(retryAfter)}`);
  }
  flowIn(options);
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw invalid(`signal must be an AbortSignal, not ${quote(signal)}`);
  }
  if (hashKey !== undefined && instances === undefined) throw invalid('hashKey needs instances to choose among');
}
