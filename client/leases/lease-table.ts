import { Lease } from '../../core/leases/lease.js';
import { PrepaidTokens } from '../../core/leases/prepaid.js';
import type { Decision, Decisions } from '../../core/limits/decision.js';
import type { Limit } from '../../core/limits/limit.js';
import type { Clock } from '../../runtime/clock.js';

/** One rule's leases, by key. */
export class LeaseTable {
  private readonly byKey = new Map<string, Lease>();
  readonly prepaid: PrepaidTokens;
  /** Recent calls on keys that could be leased and are not. */
  readonly calls = new Map<string, number>();

  /** `onAdmitted` hears of the calls that `admit` has admitted, by the key's next renewal. */
  constructor(
    private readonly clock: Clock,
    private readonly onAdmitted: (key: string, calls: number, degraded: boolean) => void,
  ) {
    this.prepaid = new PrepaidTokens(clock, (key, calls) => onAdmitted(key, calls, false));
  }

  /** Admits a call if its key's lease has the tokens. If it gives nothing, nothing has been counted. */
  admit(rule: string, key: string, cost: number, decisions: Decisions): Decision | undefined {
    if (!(Number.isInteger(cost) && cost > 0)) return undefined;
    return this.prepaid.admit(rule, key, cost, decisions) ?? this.admitFromStock(rule, key, cost, decisions);
  }

  /** Call with each renewal. To tell of each call as it is admitted would slow it by a fifth. */
  count(lease: Lease): void {
    if (lease.uncounted > 0) this.onAdmitted(lease.key, lease.uncounted, false);
    lease.uncounted = 0;
  }

  get(key: string): Lease | undefined {
    return this.byKey.get(key);
  }

  values(): Iterable<Lease> {
    return this.byKey.values();
  }

  open(limit: Limit, key: string, now: number): Lease {
    const lease = new Lease(limit, key, this.prepaid, now);
    this.byKey.set(key, lease);
    return lease;
  }

  /** The lease must have made its last renewal. */
  delete(key: string): void {
    this.byKey.delete(key);
    this.prepaid.delete(key);
  }

  private admitFromStock(rule: string, key: string, cost: number, decisions: Decisions): Decision | undefined {
    const lease = this.byKey.get(key);
    if (lease === undefined || !lease.spend(cost, this.clock.now())) return undefined;
    if (lease.degraded) this.onAdmitted(key, 1, true);
    else lease.uncounted++;
    const { limit, remaining, resetMs, chargedAt } = lease;
    const decision = decisions.leased(
      rule,
      key,
      cost,
      limit.limit,
      limit.capacity - remaining,
      remaining,
      resetMs,
      chargedAt,
    );
    return lease.degraded ? decisions.degrade(decision) : decision;
  }
}
