import type { Decision } from '../../core/limits/decision.js';
import type { Rule } from '../../core/rules/rules.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { LeaseTable } from '../leases/lease-table.js';
import { KeySample } from './key-sample.js';
import type { Refusal } from './refusals.js';

/** What one process knows about a rule's keys. The maps are by key, so that a look-up builds no string. */
export class LocalRule {
  readonly leases: LeaseTable;
  readonly refusals = new Map<string, Refusal>();
  /** Checks paid from a lease since the last report. */
  leased = 0;
  private readonly allowed: KeySample;
  private readonly refused: KeySample;
  private shadowed = 0;
  private degraded = 0;
  private reporting = false;

  /** `active` collects the rules that have counts to report, so that idle rules cost nothing. */
  constructor(
    public rule: Rule,
    private readonly active: Set<LocalRule>,
    clock: Clock,
  ) {
    this.leases = new LeaseTable(clock, this.countLeased.bind(this));
    this.allowed = new KeySample(clock);
    this.refused = new KeySample(clock);
  }

  count(decision: Decision): void {
    this.markActive();
    (decision.allowed ? this.allowed : this.refused).add(decision.key);
    if (decision.reason === 'shadow') this.shadowed++;
    if (decision.degraded) this.degraded++;
  }

  takeUsage(): Usage {
    const { shadowed, degraded, leased } = this;
    const [allowed, refused] = [this.allowed.calls, this.refused.calls];
    const [allowedKeys, refusedKeys] = [this.allowed.take(), this.refused.take()];
    this.shadowed = this.degraded = this.leased = 0;
    this.reporting = false;
    this.active.delete(this);
    const counts = { allowed, refused, shadowed, degraded, leased };
    return { rule: this.rule.base.rule, ...counts, allowedKeys, refusedKeys, keys: [], duplicates: undefined };
  }

  /** As `count`, for admissions from a lease. */
  countLeased(key: string, calls: number, degraded: boolean): void {
    this.markActive();
    this.allowed.add(key, calls);
    this.leased += calls;
    if (degraded) this.degraded += calls;
  }

  private markActive(): void {
    if (this.reporting) return;
    this.reporting = true;
    this.active.add(this);
  }
}
