import type { Weir } from '../../client/weir.js';
import type { Decision } from '../../core/decision.js';
import type { AcquireRequest, AcquireResponse } from '../../proto/gen/weir/v1/limiter.js';

function responseOf(decision: Decision): AcquireResponse {
  const { allowed, rule, key, reason, remaining, retryAfterMs, resetMs, degraded, cost, chargedAt } = decision;
  const checks = decision.checks?.map(responseOf) ?? [];
  return { allowed, rule, key, reason, remaining, retryAfterMs, resetMs, degraded, cost, chargedAt, checks };
}

/** `hangUp` gives a signal for the caller leaving. Only a request that may wait needs one. */
export async function acquire(
  weir: Weir,
  request: AcquireRequest,
  hangUp: () => AbortSignal,
): Promise<AcquireResponse> {
  const { checks, maxWaitMs, peek } = request;
  if (peek) return responseOf(await weir.peekAll(checks));
  return responseOf(
    await weir.acquireAll(checks, maxWaitMs === undefined ? undefined : { maxWaitMs, signal: hangUp() }),
  );
}
