import { LeasePlan } from '../core/leasing/plan.js';
import { DECLINED, type Grant, LEASE_LIFETIME_MS, type Renewal } from '../core/leasing/terms.js';
import type { Limit } from '../core/limit.js';
import { counterId, type Store } from '../core/step.js';
import { steadyNow } from './clock.js';
import { LeaseQuota } from './lease-quota.js';

/** Past this, busy keys are decided in the store. */
const MAX_LEASED_KEYS = 100_000;

interface Account {
  readonly plan: LeasePlan;
  drawing: Promise<void> | undefined;
}

/** Serves the renewals of the keys that this node owns: it runs each key's plan against the store. */
export class LeaseDesk {
  private readonly accounts = new Map<string, Account>();
  private readonly quota = new LeaseQuota();
  private readonly sweeper = setInterval(() => this.sweep(), LEASE_LIFETIME_MS / 2).unref();

  constructor(private readonly store: Store) {}

  get size(): number {
    return this.accounts.size;
  }

  async renew(client: string, sequence: number, renewal: Renewal, limit: Limit | undefined): Promise<Grant> {
    const id = counterId(renewal.rule, renewal.key);
    if (limit?.leased && !this.quota.admits(client, id, renewal.release, steadyNow())) return DECLINED;
    const account = this.accounts.get(id) ?? this.open(id, renewal, limit);
    if (account === undefined || limit === undefined) return DECLINED;
    const { plan } = account;
    plan.limit = limit;
    const due = plan.report(client, sequence, renewal, steadyNow());
    const refunded = this.refund(plan);
    if (!due) {
      await refunded;
      return DECLINED;
    }
    if (account.drawing) await account.drawing;
    if (account.drawing === undefined && plan.wantsDraw(client, steadyNow())) account.drawing = this.draw(account);
    if (account.drawing) await account.drawing;
    return plan.collect(client, steadyNow());
  }

  leasesOf(rule: string, key: string): ReturnType<LeasePlan['leases']> {
    return this.accounts.get(counterId(rule, key))?.plan.leases(steadyNow()) ?? [];
  }

  close(): void {
    clearInterval(this.sweeper);
  }

  private open(id: string, { key, release }: Renewal, limit: Limit | undefined): Account | undefined {
    if (!limit?.leased || release || this.accounts.size >= MAX_LEASED_KEYS) return undefined;
    const account = { plan: new LeasePlan(limit, key), drawing: undefined };
    this.accounts.set(id, account);
    return account;
  }

  private async draw(account: Account): Promise<void> {
    try {
      const [drawn] = await this.store.apply([account.plan.draw(steadyNow())]);
      account.plan.distribute(drawn!);
    } finally {
      account.drawing = undefined;
    }
  }

  private refund(plan: LeasePlan): Promise<unknown> | undefined {
    const refunds = plan.takeRefunds();
    return refunds.length > 0 ? this.store.apply(refunds) : undefined;
  }

  private sweep(): void {
    const now = steadyNow();
    this.quota.expire(now);
    for (const [id, { plan }] of this.accounts) {
      plan.expire(now);
      this.refund(plan);
      if (plan.size === 0) this.accounts.delete(id);
    }
  }
}
