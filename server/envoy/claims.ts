// Decides the descriptors of one request that met a limit.
import type { Check } from '../../client/limits/check.js';
import type { Client } from '../../client/weir.js';
import type { Decision } from '../../core/limits/decision.js';
import type { Target } from '../config/envoy/domains.js';

/** A descriptor's check. */
export interface Claim extends Check {
  readonly cost: number;
  readonly target: Target;
  /** It refuses the request only if every other quota does too. */
  readonly quota: boolean;
  /** Its cost is given back. */
  readonly refund: boolean;
  decision: Decision | undefined;
}

const isOver = (claim: Claim): boolean => claim.decision?.allowed === false;

function record(claims: readonly Claim[], decision: Decision): void {
  for (let i = 0; i < claims.length; i++) claims[i]!.decision = decision.checks?.[i] ?? decision;
}

/**
 * Gives each claim its decision, and says whether the request passes. If it does, every claim that fits is charged;
 * if not, none. `spare` says that some quota outside the claims has room. `withinMs` bounds a leaky bucket's delay.
 */
export function decideClaims(
  client: Client,
  claims: readonly Claim[],
  spare: boolean,
  withinMs: number | undefined,
): Promise<boolean> {
  if (claims.length !== 1 || withinMs !== undefined) return decideSeveral(client, claims, spare, withinMs);
  const claim = claims[0]!;
  // This is the client's quickest way to a lease.
  return client.acquire(claim.rule, claim.key, claim.cost === 1 ? undefined : { cost: claim.cost }).then((decision) => {
    claim.decision = decision;
    if (decision.allowed || !(claim.quota && spare)) return decision.allowed;
    client.discount(decision);
    return true;
  });
}

async function decideSeveral(
  client: Client,
  claims: readonly Claim[],
  spare: boolean,
  withinMs: number | undefined,
): Promise<boolean> {
  for (let open = claims; open.length > 0; ) {
    const checks = open.map(({ rule, key, cost }) => ({ rule, key, cost }));
    const decision = await (withinMs === undefined
      ? client.acquireAll(checks)
      : client.acquireWithin(withinMs, checks, {}));
    record(open, decision);
    if (decision.allowed) return true;
    if (open.some((claim) => isOver(claim) && !claim.quota)) return false;
    const rest = open.filter((claim) => !isOver(claim));
    if (rest.length === open.length || !(spare || rest.some((claim) => claim.quota))) return false;
    // The request goes on, so the statistics' total must not count it as refused.
    client.discount(decision);
    open = rest;
  }
  return true;
}
