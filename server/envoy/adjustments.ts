// Changes of usage that need no admission: refunds, and costs that count even past the limit.
import { decisionOf } from '../../core/limits/decision.js';
import { BACKDATE, PEEK, SETTLE, type Step, step } from '../../core/limits/step.js';
import type { Engine } from '../engine/engine.js';
import type { Claim } from './claims.js';

/** Takes each claim's cost off its key's newest usage, and gives the claim its decision. */
export async function giveBack({ store, client }: Engine, claims: readonly Claim[]): Promise<void> {
  // A refund that overtook its charge would find nothing to take off.
  await Promise.all(claims.map(({ rule, key }) => client.confirm(rule, key)));
  const steps = claims.map(({ target, key, cost }) => step(target.limit!, key, BACKDATE, -cost, 0));
  const verdicts = await store.apply(steps);
  for (const [i, claim] of claims.entries()) {
    claim.decision = decisionOf(steps[i]!, verdicts[i]!, false);
    client.refunded(claim.rule, claim.key);
  }
}

/**
 * Charges what `decideClaims` did not, past the limit if need be. Unless the costs are `reported`, a key that is
 * already past it is left alone, so that a flood runs up no debt.
 */
export async function chargeUnpaid(
  { store, client }: Engine,
  claims: readonly Claim[],
  passed: boolean,
  reported: boolean,
): Promise<void> {
  // Calls that a pause has refused must not hold the key back once it is over.
  if (!reported && claims.some(({ decision }) => decision?.reason === 'paused')) return;
  const unpaid = claims.filter(({ cost, decision }) => cost > 0 && !(passed && decision!.reason === 'allowed'));
  if (unpaid.length === 0) return;
  const steps: Step[] = [];
  const places = unpaid.map(({ target, key, cost }) => {
    if (!reported) steps.push(step(target.limit!, key, PEEK, 0, Number.POSITIVE_INFINITY, true));
    return steps.push(step(target.limit!, key, SETTLE, cost, 0)) - 1;
  });
  const verdicts = await store.apply(steps);
  for (const [i, claim] of unpaid.entries()) {
    // What the node remembers of the key is now out of date. A plain refusal still holds, and spares the store.
    if (reported || claim.decision!.allowed) client.refunded(claim.rule, claim.key);
    const { remaining, resetMs } = verdicts[places[i]!]!;
    // The wait that a refusal named has grown by what was just added.
    const { retryAfterMs, resetMs: before } = claim.decision!;
    const later = retryAfterMs && retryAfterMs + Math.max(0, resetMs - before);
    claim.decision = { ...claim.decision!, remaining, resetMs: Math.ceil(resetMs), retryAfterMs: later };
  }
}
