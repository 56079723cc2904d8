import type { Decision } from '../../core/decision.js';
import type { Lease } from '../../core/leasing/lease.js';
import type { Rule } from '../../core/rules.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { Refusal } from './refusals.js';

/** What one process knows about a rule's keys. The maps are by key, so that a look-up builds no string. */
export class LocalRule {
  readonly leases = new Map<string, Lease>();
  readonly refusals = new Map<string, Refusal>();
  /** Calls in the current sync interval, on keys that could be leased and are not. */
  readonly calls = new Map<string, number>();
  private allowed = 0;
  private refused = 0;
  private shadowed = 0;
  private degraded = 0;

  /** `active` collects the rules that have counts to report, so that idle rules cost nothing. */
  constructor(
    public rule: Rule,
    private readonly active: Set<LocalRule>,
  ) {}

  count(decision: Decision): void {
    if (this.allowed + this.refused === 0) this.active.add(this);
    if (decision.allowed) this.allowed++;
    else this.refused++;
    if (decision.reason === 'shadow') this.shadowed++;
    if (decision.degraded) this.degraded++;
  }

  takeUsage(): Usage {
    const { allowed, refused, shadowed, degraded } = this;
    this.allowed = this.refused = this.shadowed = this.degraded = 0;
    this.active.delete(this);
    return { rule: this.rule.base.rule, allowed, refused, shadowed, degraded };
  }
}
