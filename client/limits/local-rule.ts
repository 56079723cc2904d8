import type { Lease } from '../../core/leases/lease.js';
import { PrepaidTokens } from '../../core/leases/prepaid-tokens.js';
import { type Decision, dated } from '../../core/limits/decision.js';
import type { Rule } from '../../core/rules/rules.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock } from '../../runtime/clock.js';
import { KeySample } from './key-sample.js';
import type { Refusal } from './refusals.js';

/** What one process knows about a rule's keys. The maps are by key, so that a look-up builds no string. */
export class LocalRule {
  readonly leases = new Map<string, Lease>();
  readonly prepaid: PrepaidTokens;
  readonly refusals = new Map<string, Refusal>();
  /** Recent calls on keys that could be leased and are not. */
  readonly calls = new Map<string, number>();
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
    private readonly clock: Clock,
  ) {
    this.prepaid = new PrepaidTokens(rule.base.rule, () => clock.now());
    this.allowed = new KeySample(clock);
    this.refused = new KeySample(clock);
  }

  count(decision: Decision): void {
    this.wake();
    (decision.allowed ? this.allowed : this.refused).add(decision.key);
    if (decision.reason === 'shadow') this.shadowed++;
    if (decision.degraded) this.degraded++;
  }

  /** Admits and counts a call on a leased key, if the lease has the tokens. */
  admit(key: string, cost: number): Decision | undefined {
    if (!(Number.isInteger(cost) && cost > 0)) return undefined;
    const decision = this.leases.get(key)?.admit(cost, this.clock.now());
    if (decision) this.countLeased(key, 1);
    if (decision?.degraded) this.degraded++;
    return decision && dated(decision, this.clock);
  }

  /** As `count`, for admissions from a lease. */
  countLeased(key: string, calls: number): void {
    if (calls === 0) return;
    this.wake();
    this.allowed.add(key, calls);
    this.leased += calls;
  }

  takeUsage(): Usage {
    const { shadowed, degraded, leased } = this;
    const [allowed, refused] = [this.allowed.calls, this.refused.calls];
    const [allowedKeys, refusedKeys] = [this.allowed.take(), this.refused.take()];
    this.shadowed = this.degraded = this.leased = 0;
    this.reporting = false;
    this.active.delete(this);
    return { rule: this.rule.base.rule, allowed, refused, shadowed, degraded, leased, allowedKeys, refusedKeys };
  }

  private wake(): void {
    if (this.reporting) return;
    this.reporting = true;
    this.active.add(this);
  }
}
