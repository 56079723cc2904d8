import { type ProtectCode, quote, stackless } from '../../core/error.js';
import type { FallbackReason } from './options.js';

const MESSAGES: Record<ProtectCode, string> = {
  timeout: 'timed out',
  'breaker-open': 'was refused: its breaker is open',
  'ramping-up': 'was refused: traffic is ramping up after a recovery',
  'over-limit': 'was refused: it is over its limit',
  paused: 'was refused: its limit is paused',
  'exceeds-capacity': 'was refused: its limit admits nothing',
  'bulkhead-full': 'was refused: too many are in flight',
  'no-instance': 'was not made: no instance was found',
  unavailable: 'was refused: no node answers, and onFailure is deny',
};

/** How an attempt ended, if not in success. */
export interface AttemptFailure<T = never> {
  readonly reason: FallbackReason;
  readonly error?: unknown;
  readonly result?: T;
  readonly retryAfterMs?: number | undefined;
}

export function failureOf(name: string, reason: ProtectCode, retryAfterMs?: number, cause?: unknown): AttemptFailure {
  const message = `the call to ${quote(name)} ${MESSAGES[reason]}`;
  return { reason, retryAfterMs, error: stackless(reason, message, retryAfterMs, cause) };
}
