import { checkAmount, checkCount, checkKey, invalid } from '../../core/input.js';
import { termsIn } from '../../core/limits/call-terms.js';
import type { Decision } from '../../core/limits/decision.js';
import { flowIn } from '../../core/limits/flow.js';
import type { Limit } from '../../core/limits/limit.js';
import { SETTLE, step, verdict } from '../../core/limits/step.js';
import type { Settlement } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import type { LimitState } from './limit-state.js';

/** Corrects what admitted checks were charged. */
export class Settlements {
  private readonly settled = new WeakSet<Decision>();

  /** `refunded` hears of each key that may have tokens again. */
  constructor(
    private readonly limits: LimitState,
    private readonly refunded: (rule: string, key: string) => void,
    private readonly clock: Clock,
  ) {}

  /** False if it was not made, or a copy of the decision has been settled. */
  async settle(decision: Decision, cost: number): Promise<boolean> {
    checkCount(cost, 'cost');
    if (typeof decision?.allowed !== 'boolean') throw invalid('settle takes a decision, as acquire resolves to');
    if ('release' in decision) throw invalid('a permit is not settled; call its release()');
    if (decision.checks) throw invalid('this decision has several checks; settle one of its `checks`');
    const { key, cost: charged, chargedAt, degraded, reason, id, decidedAt } = decision;
    // It may have been through a queue or a file.
    checkKey(key);
    checkCount(charged, "the decision's cost");
    checkAmount(chargedAt, "the decision's chargedAt");
    if (decidedAt !== undefined) checkAmount(decidedAt, "the decision's decidedAt");
    termsIn(decision.terms);
    flowIn(decision.flow);
    if (id !== undefined) checkCount(id, "the decision's id");
    if (!decision.allowed || (chargedAt === 0 && !degraded && reason !== 'shadow')) {
      throw invalid('nothing to settle: a refusal or a peek is not charged');
    }
    if (this.settled.has(decision)) throw invalid('this decision is already settled');
    this.settled.add(decision);
    // The store admits an id once, so another try is safe.
    const settled = await this.correct(decision, cost, id === undefined ? '' : `${chargedAt || decidedAt}/${id}`);
    if (!settled && id !== undefined) this.settled.delete(decision);
    return settled;
  }

  /**
   * For an admission that nobody is waiting for any more. A place in a leaky bucket's queue just passes unused, unless it
   * was taken `justBeforeTurn`: with calls queued behind it, a refund would send two at once.
   */
  undo(decision: Decision, justBeforeTurn: boolean = false): void {
    for (const check of decision.checks ?? [decision]) {
      const charged = check.chargedAt > 0 || (decision.allowed && check.degraded);
      if (charged && (justBeforeTurn || !this.limits.paces(check.rule, check.key))) this.correct(check, 0, '');
    }
  }

  private async correct(decision: Decision, cost: number, id: string): Promise<boolean> {
    const { rule, key, cost: charged, chargedAt, degraded, reason } = decision;
    const terms = termsIn(decision.terms);
    // A shadow rule counts only what it would have admitted.
    if (reason === 'shadow' || (cost === charged && id === '')) return true;
    const { outage, settling, down } = this.limits;
    const limit = this.limits.limitFor(rule, key, terms);
    if (limit === undefined) return false;
    if (limit.concurrent && degraded && cost < charged) outage.recharge(limit, key, charged - cost, chargedAt, 0);
    const settlement = { rule, key, charged, chargedAt, cost, id, renew: false, terms, ...flowIn(decision.flow) };
    let settled: boolean;
    if (down && !limit.concurrent) {
      settled = this.settleAlone(limit, settlement, decision);
    } else {
      // The charge must reach the store before its correction does.
      if (limit.optimistic) await this.limits.optimisticSync.confirm(rule, key);
      if (degraded || limit.optimistic) this.limits.writeBacks.sendFor([{ limit, key }]);
      const ageMs = this.ageOf(decision, limit);
      settled = (await settling.add({ ...settlement, ageMs })) !== undefined;
      const charge = verdict(true, decision.remaining, 0, decision.resetMs, chargedAt, degraded);
      if (settled && limit.understood)
        outage.levels.adjust(step(limit, key, SETTLE, cost - charged), charge, this.clock.now());
    }
    this.refunded(rule, key);
    return settled;
  }

  /** Only for a decision that the store may not have made. */
  private ageOf({ chargedAt, decidedAt }: Decision, limit: Limit): number | undefined {
    if (decidedAt !== undefined) return Math.max(0, this.clock.wallNow() - decidedAt);
    return limit.optimistic ? Math.max(0, this.limits.optimistic.storeTime(this.clock.now()) - chargedAt) : undefined;
  }

  /** With no node, a higher cost waits for one. A lower one can only come off an admission that is yet to be written back. */
  private settleAlone(limit: Limit, settlement: Settlement, { degraded, decidedAt }: Decision): boolean {
    const { outage, settling } = this.limits;
    const { key, charged, cost, id } = settlement;
    // A quota's correction belongs to its call's period.
    const ageMs = limit.calendar ? Math.max(0, this.clock.wallNow() - (decidedAt ?? settlement.chargedAt)) : 0;
    if (settling.holds(id) || (cost < charged && !(degraded && outage.settle(limit, key, cost - charged, ageMs))))
      return false;
    // A refund has been made here, and what waits only uses its id up.
    if (cost < charged && id === '') return true;
    if (!settling.hold({ ...settlement, cost: Math.max(cost, charged), id: id || this.clock.uniqueId() }, ageMs))
      return cost < charged;
    return cost <= charged || outage.settle(limit, key, cost - charged, ageMs);
  }
}
