import { tokensIn } from '../../core/leases/terms.js';
import { termsIn } from '../../core/limits/call-terms.js';
import type { Limit } from '../../core/limits/limit.js';
import { SYNC_MS } from '../../core/limits/optimistic.js';
import { recharge } from '../../core/limits/recharge.js';
import { BACKDATE, CHARGE, SETTLE, type Store, step } from '../../core/limits/step.js';
import type { Settlement } from '../../proto/gen/weir/v1/limiter.js';
import { pause } from '../../runtime/cancel.js';
import type { ClusterView } from '../cluster/view.js';
import { unlessVoid } from '../leases/postdated.js';
import { ONCE } from '../store/internal-rules.js';
import { sha256 } from '../support/sha256.js';
import { faultIn } from './report-input.js';

export interface Settled {
  /** The new time of a renewed permit, or else 0. */
  readonly chargedAt: number;
  /** Why it was not made, or empty. */
  readonly unsettled: string;
}

/** By this age an optimistic admission is in the store. */
const CHARGED_BY_MS = SYNC_MS + 100;
/**
 * An age leaves out the time that its message takes to reach the store. With this added, a refund cannot miss its
 * charge and come off a later one.
 */
const TRANSIT_MS = 250;

const MADE: Settled = { chargedAt: 0, unsettled: '' };
const notMade = (unsettled: string): Settled => ({ chargedAt: 0, unsettled });

/** Whether a charge this old is surely still in its counter. `now` is on the store's clock. */
function stillCounts(limit: Limit, charged: number, ageMs: number, now: number): boolean {
  if (limit.traits.bucket) return tokensIn(limit, ageMs) < charged;
  // A quota's counter knows the period before, too.
  if (limit.calendar) return true;
  return ageMs < (limit.traits.aligned ? now % limit.perMs : limit.perMs);
}

/** An optimistic admission reaches the store some time after its `chargedAt`, so the refund cannot name its charge. */
async function refundOptimistic(settlement: Settlement, limit: Limit, view: ClusterView, store: Store): Promise<void> {
  const { key, charged, chargedAt, cost } = settlement;
  const age = (): number => Math.max(0, view.clock.now() - chargedAt);
  // A client on a stream has an age, and has sent its count first. Any other caller's may still be waiting in some node.
  if (settlement.ageMs === undefined && age() < CHARGED_BY_MS)
    await pause(CHARGED_BY_MS - age(), undefined, view.localClock);
  const ageMs = settlement.ageMs ?? age();
  if (stillCounts(limit, charged, ageMs, view.clock.now())) {
    await store.apply([step(limit, key, BACKDATE, cost - charged, limit.calendar ? ageMs : ageMs + TRANSIT_MS)]);
  } else if (limit.traits.bucket) {
    await store.apply([step(limit, key, SETTLE, cost - charged, chargedAt)]);
  }
}

/** Replaces what a check was charged with its true cost. */
export async function settle(settlement: Settlement, view: ClusterView, store: Store): Promise<Settled> {
  const fault = faultIn(settlement, view.rules);
  if (fault) return notMade(fault.message);
  const { rule, key, charged, chargedAt, cost, id, renew, ageMs } = settlement;
  const limit = view.rules.limitFor(rule, key, termsIn(settlement.terms));
  // With no time of the store's, its age says when it happened.
  const aged = !renew && chargedAt === 0 && ageMs !== undefined && !limit.concurrent;
  if (!renew && cost < charged && chargedAt === 0 && !aged) return notMade('the store did not make this charge');
  if (id !== '') {
    const mark = sha256(JSON.stringify([rule, key, id]));
    const [first] = await store.apply([step(ONCE.base, mark, CHARGE, 1)]);
    if (!first!.fits) return notMade('this id has been settled already');
  }
  if (renew) return { ...MADE, chargedAt: (await store.apply(recharge(limit, key, charged, chargedAt, cost)))[1]!.at };
  if (limit.optimistic && !aged && cost < charged) {
    await refundOptimistic(settlement, limit, view, store);
    return MADE;
  }
  if (cost === charged || (aged && cost < charged && !stillCounts(limit, charged, ageMs, view.clock.now())))
    return MADE;
  await store.apply(
    aged
      ? [step(limit, key, BACKDATE, cost - charged, ageMs)]
      : unlessVoid(step(limit, key, SETTLE, cost - charged, chargedAt)),
  );
  return MADE;
}
