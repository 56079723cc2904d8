import { createHash } from 'node:crypto';
import { recharge } from '../core/recharge.js';
import type { Rules } from '../core/rules.js';
import { CHARGE, SETTLE, type Store, step, undoing } from '../core/step.js';
import type { Settlement } from '../proto/gen/weir/v1/limiter.js';
import { ONCE } from './internal-rules.js';
import { faultIn } from './report-input.js';

export interface Settled {
  /** The new time of a renewed permit, or else 0. */
  readonly chargedAt: number;
  /** Why it was not made, or empty. */
  readonly unsettled: string;
}

const MADE: Settled = { chargedAt: 0, unsettled: '' };
const notMade = (unsettled: string): Settled => ({ chargedAt: 0, unsettled });
const NO_REFUND = notMade('Redis is down, so the refund was not made');

/** Replaces what a check was charged with its true cost. An extra charge is kept through an outage; a refund is not. */
export async function settle(settlement: Settlement, rules: Rules, store: Store): Promise<Settled> {
  const fault = faultIn(settlement, rules);
  if (fault) return notMade(fault.message);
  const { rule, key, charged, chargedAt, cost, id, renew } = settlement;
  const limit = rules.limitFor(rule, key);
  const refunds = cost < charged && !limit.concurrent;
  if (!renew && cost === charged) return MADE;
  if (!renew && cost < charged && chargedAt === 0) return notMade('the store did not make this charge');
  if (id !== '') {
    const mark = createHash('sha256')
      .update(JSON.stringify([rule, key, id]))
      .digest('base64url');
    const marking = step(ONCE.base, mark, CHARGE, 1);
    const [first] = await store.apply([marking]);
    if (!first!.fits) return notMade('this id has been settled already');
    // The id stays free for another try.
    if (first!.degraded && refunds) return store.apply([undoing(marking, first!)]).then(() => NO_REFUND);
  }
  if (renew) return { ...MADE, chargedAt: (await store.apply(recharge(limit, key, charged, chargedAt, cost)))[1]!.at };
  const [settled] = await store.apply([step(limit, key, SETTLE, cost - charged, chargedAt)]);
  return settled!.degraded && refunds ? NO_REFUND : MADE;
}
