import type { ServerUnaryCall } from '@grpc/grpc-js';
import type { Client } from '../../client/weir.js';
import type { Decision } from '../../core/decision.js';
import type { AcquireRequest, AcquireResponse } from '../../proto/gen/weir/v1/limiter.js';

/** The part of a deadline, up to a tenth, that is kept for the answer's way back. */
const RETURN_MS = 100;

function responseOf(decision: Decision): AcquireResponse {
  const { allowed, rule, key, reason, remaining, retryAfterMs, resetMs, degraded, cost, chargedAt } = decision;
  const checks = decision.checks?.map(responseOf) ?? [];
  return { allowed, rule, key, reason, remaining, retryAfterMs, resetMs, degraded, cost, chargedAt, checks };
}

export async function acquire(
  client: Client,
  call: ServerUnaryCall<AcquireRequest, AcquireResponse>,
): Promise<AcquireResponse> {
  const { checks, maxWaitMs, peek } = call.request;
  if (peek) return responseOf(await client.peekAll(checks));
  if (maxWaitMs === undefined && !client.paces(checks)) return responseOf(await client.acquireAll(checks));
  // The answer may be held back, and a caller who is gone by then must not pay for it.
  const hangUp = new AbortController();
  call.on('cancelled', () => hangUp.abort());
  const leftMs = Math.max(0, Number(call.getDeadline()) - Date.now());
  const withinMs = leftMs - Math.min(RETURN_MS, leftMs / 10);
  return responseOf(await client.acquireWithin(withinMs, checks, { maxWaitMs, signal: hangUp.signal }));
}
