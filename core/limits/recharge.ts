import type { Limit } from './limit.js';
import { SETTLE, type Step, step } from './step.js';

/**
 * Renews permits: refunds their charge and makes a new one, whose time is in the second verdict. It is never
 * refused. The call is in flight whatever the store says, so one that the store has lost must count again.
 */
export function recharge(limit: Limit, key: string, charged: number, chargedAt: number, cost: number): Step[] {
  return [step(limit, key, SETTLE, -charged, chargedAt, true), step(limit, key, SETTLE, cost, 0)];
}
