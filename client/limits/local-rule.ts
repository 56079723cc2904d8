import type { Rule } from '../../core/rules/rules.js';
import type { Clock } from '../../runtime/clock.js';
import { LeaseTable } from '../leases/lease-table.js';
import type { Refusal } from './refusals.js';
import { UsageCounter } from './usage-counter.js';

/** What one process knows about a rule's keys. The maps are by key, so that a look-up builds no string. */
export class LocalRule extends UsageCounter {
  readonly leases: LeaseTable;
  readonly refusals = new Map<string, Refusal>();

  constructor(
    public rule: Rule,
    active: Set<UsageCounter>,
    clock: Clock,
  ) {
    super(rule.base.rule, active, clock);
    this.leases = new LeaseTable(clock, this.countLeased.bind(this));
  }
}
