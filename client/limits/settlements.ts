import type { Decision } from '../../core/decision.js';
import { checkAmount, checkCount, checkKey, invalid } from '../../core/input.js';
import { SETTLE, step, verdict } from '../../core/step.js';
import type { Limiter } from './limiter.js';

/** Corrects what admitted checks were charged. */
export class Settlements {
  private readonly settled = new WeakSet<Decision>();

  /** `refunded` hears of each key that may have tokens again. */
  constructor(
    private readonly limiter: Limiter,
    private readonly refunded: (rule: string, key: string) => void,
  ) {}

  /** False if the cluster did not confirm it. */
  async settle(decision: Decision, cost: number): Promise<boolean> {
    checkCount(cost, 'cost');
    if (typeof decision?.allowed !== 'boolean') throw invalid('settle takes a decision, as acquire resolves to');
    if ('release' in decision) throw invalid('a permit is not settled; call its release()');
    if (decision.checks) throw invalid('this decision has several checks; settle one of its `checks`');
    const { rule, key, cost: charged, chargedAt, degraded, reason } = decision;
    // It may have been through a queue or a file.
    checkKey(key);
    checkCount(charged, "the decision's cost");
    checkAmount(chargedAt, "the decision's chargedAt");
    if (!decision.allowed || (chargedAt === 0 && !degraded && reason !== 'shadow')) {
      throw invalid('nothing to settle: a refusal or a peek is not charged');
    }
    if (this.settled.has(decision)) throw invalid('this decision is already settled');
    this.settled.add(decision);
    // A shadow rule counts only what it would have admitted.
    if (cost === charged || reason === 'shadow') return true;
    const limit = this.limiter.limitFor(rule, key);
    if (limit === undefined) return false;
    if (limit.concurrent && degraded && cost < charged)
      this.limiter.outage.recharge(limit, key, charged - cost, chargedAt, 0);
    // While its write-back waits, a call that this client admitted alone is corrected here.
    const alone = !limit.concurrent && (cost < charged ? degraded : this.limiter.down);
    if (alone) {
      const settled = this.limiter.outage.settle(limit, key, cost - charged);
      this.refunded(rule, key);
      return settled;
    }
    const answer = await this.limiter.settling.add({ rule, key, charged, chargedAt, cost, id: '', renew: false });
    if (answer !== undefined) {
      const charge = verdict(true, decision.remaining, 0, decision.resetMs, chargedAt, degraded);
      this.limiter.outage.levels.adjust(step(limit, key, SETTLE, cost - charged), charge, performance.now());
    }
    this.refunded(rule, key);
    return answer !== undefined;
  }

  /** For an admission that nobody is waiting for any more. A place in a leaky bucket's queue just passes unused. */
  undo(decision: Decision): void {
    for (const check of decision.checks ?? [decision]) {
      const charged = check.chargedAt > 0 || (decision.allowed && check.degraded);
      if (charged && !this.limiter.paces(check.rule, check.key)) this.settle(check, 0);
    }
  }
}
