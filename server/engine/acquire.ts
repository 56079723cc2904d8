import type { Deadline } from '@grpc/grpc-js';
import { type Check, withFlow } from '../../client/limits/check.js';
import type { Block } from '../../core/breakers/admission.js';
import type { Decision } from '../../core/limits/decision.js';
import { type AcquireRequest, AcquireResponse, type BreakerId } from '../../proto/gen/weir/v1/limiter.js';
import { authorize, type Caller } from '../access/caller.js';
import { PASS } from '../breakers/caller-breakers.js';
import type { Engine } from './engine.js';

/** An `Acquire` call, over gRPC or HTTP, or on a thin client's stream. */
export interface UnaryCall {
  readonly request: AcquireRequest;
  getDeadline(): Deadline;
  on(event: 'cancelled', listener: () => void): unknown;
  /** Its batch is timed as a whole. */
  readonly batched?: boolean;
  /** Hears the decision behind an answer that a breaker has let pass. */
  decided?(decision: Decision): void;
}

/** The part of a deadline, up to a tenth, that is kept for the answer's way back. */
const RETURN_MS = 100;

export function responseOf(decision: Decision): AcquireResponse {
  const { allowed, rule, key, reason, limit, used, remaining, retryAfterMs, resetMs, degraded, cost, chargedAt } =
    decision;
  const checks = decision.checks?.map(responseOf) ?? [];
  const crossed = decision.crossed ? [...decision.crossed] : [];
  return {
    allowed,
    rule,
    key,
    reason,
    limit,
    used,
    crossed,
    remaining,
    retryAfterMs,
    resetMs,
    degraded,
    cost,
    chargedAt,
    checks,
    probe: '',
  };
}

/** With no tenant named, each caller is one. That is told only where it matters, since the node's leases know no tenants. */
function checksOf(
  { fairness }: Engine,
  { checks, client, maxWaitMs }: AcquireRequest,
  caller: Caller,
): readonly Check[] {
  const matters = maxWaitMs !== undefined || checks.some(({ rule, key }) => fairness.hasLine(rule, key));
  return matters ? withFlow(checks, { tenant: client || caller.address }) : checks;
}

/** Undefined unless the answer may be held back. A caller who is gone by then must not pay for it. */
function hangUpOf({ client }: Engine, call: UnaryCall): AbortSignal | undefined {
  const { checks, maxWaitMs, peek } = call.request;
  if (peek || (maxWaitMs === undefined && !client.paces(checks))) return undefined;
  const hangUp = new AbortController();
  call.on('cancelled', () => hangUp.abort());
  return hangUp.signal;
}

function decide(engine: Engine, call: UnaryCall, caller: Caller, hangUp: AbortSignal | undefined): Promise<Decision> {
  const { client, observer } = engine;
  const { maxWaitMs, peek } = call.request;
  if (peek) return client.peekAll(call.request.checks);
  const checks = checksOf(engine, call.request, caller);
  if (hangUp === undefined)
    return call.batched ? client.acquireAll(checks) : observer.timed('call', () => client.acquireAll(checks));
  const leftMs = Math.max(0, Number(call.getDeadline()) - Date.now());
  const withinMs = leftMs - Math.min(RETURN_MS, leftMs / 10);
  return client.acquireWithin(withinMs, checks, { maxWaitMs, signal: hangUp });
}

/** The limits come first, unless the breaker is known to refuse. Either way its refusal costs nothing. */
async function decideWithBreaker(
  engine: Engine,
  call: UnaryCall,
  id: BreakerId,
  caller: Caller,
): Promise<AcquireResponse> {
  const { client, gate } = engine;
  const { checks, peek, client: clientName } = call.request;
  const answer = (fields: Block | { allowed: true; reason: string }): AcquireResponse =>
    AcquireResponse.fromPartial({ rule: id.name, key: id.key, retryAfterMs: 0, ...fields });
  const refuse = (block: Block): AcquireResponse => {
    if (!peek) gate.noteRefusal(id, clientName);
    return answer(block);
  };
  const known = gate.blockOf(id, clientName);
  if (known) return refuse(known);
  // The caller may leave while the breaker's owner is asked.
  const hangUp = hangUpOf(engine, call);
  const own = await gate.enterOwn(id, clientName);
  if (!own.allowed) return refuse(own);
  let decision: Decision | undefined;
  let goesAhead = false;
  try {
    decision = checks.length > 0 ? await decide(engine, call, caller, hangUp) : undefined;
    goesAhead = !peek && decision?.allowed !== false;
  } finally {
    if (!goesAhead) await gate.giveBack(id, clientName, own);
  }
  const response = decision ? responseOf(decision) : answer({ allowed: true, reason: 'allowed' });
  const entry = goesAhead ? (own.probe === '' ? await gate.enter(id, clientName) : own) : PASS;
  if (!entry.allowed) {
    if (decision) client.undo(decision);
    return refuse(entry);
  }
  if (decision) call.decided?.(decision);
  return { ...response, probe: entry.probe };
}

/** For a call with no breaker, whose caller is known to be a client. */
export function decideChecks(engine: Engine, call: UnaryCall, caller: Caller): Promise<Decision> {
  return decide(engine, call, caller, hangUpOf(engine, call));
}

export function acquire(engine: Engine, call: UnaryCall, caller: Caller): Promise<AcquireResponse> {
  authorize(caller, 'client');
  const { breaker } = call.request;
  return breaker
    ? decideWithBreaker(engine, call, breaker, caller)
    : decideChecks(engine, call, caller).then(responseOf);
}
