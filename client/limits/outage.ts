import { applySteps } from '../../core/counting/counters.js';
import { BoundedTable } from '../../core/counting/table.js';
import type { Lease } from '../../core/leasing/lease.js';
import type { Limit } from '../../core/limit.js';
import { evenShare, type Fleet, lastShare } from '../../core/outage-share.js';
import { recharge } from '../../core/recharge.js';
import { type Step, step, type Verdict, verdict } from '../../core/step.js';
import { steadyNow } from '../clock.js';

const MAX_KEYS = 100_000;
/** The retry time of a refusal that only the cluster's return can lift. */
const RETRY_MS = 1000;

/** Decides by each rule's `onFailure` while no node answers. Its counters outlast a node's brief return. */
export class Outage {
  fleet: Fleet = { size: 1, index: 0 };
  private readonly table = new BoundedTable(MAX_KEYS);

  constructor(private readonly leaseOf: (s: Step) => Lease | undefined) {}

  /** `steps` are one request. */
  decide(steps: readonly Step[]): Verdict[] {
    const local = steps.map((s) => step(this.shareOf(s), s.key, s.operation, s.cost, s.bound, s.joined));
    return this.apply(local).map((v, i) => {
      const { limit, cost } = steps[i]!;
      if (limit.onFailure === 'allow') return verdict(true, limit.capacity, 0, 0, 0, true);
      const onlyHere = v.waitMs === Number.POSITIVE_INFINITY && limit.capacity > 0 && cost <= limit.capacity;
      return verdict(
        v.fits,
        v.remaining,
        onlyHere ? RETRY_MS : v.waitMs,
        v.resetMs,
        limit.concurrent && v.fits ? v.at : 0,
        true,
      );
    });
  }

  /** Swaps permits for `cost` new ones and returns their time. A time from another store frees nothing here. */
  recharge(limit: Limit, key: string, charged: number, chargedAt: number, cost: number): number {
    return limit.onFailure === 'local' ? this.apply(recharge(limit, key, charged, chargedAt, cost))[1]!.at : 0;
  }

  private apply(steps: readonly Step[]): Verdict[] {
    return applySteps(this.table, steps, steadyNow());
  }

  private shareOf(s: Step): Limit {
    const { limit } = s;
    // Neither counts: one never fits, and as a shadow the other does not stop its request.
    if (limit.onFailure !== 'local')
      return { ...limit, capacity: 0, shadow: limit.shadow || limit.onFailure === 'allow' };
    const share = this.leaseOf(s)?.grant.share;
    return share ? lastShare(limit, share, s.cost) : evenShare(limit, s.key, this.fleet);
  }
}
