import { LeasePlan } from '../../core/leases/plan.js';
import { DECLINED, type Grant, LEASE_LIFETIME_MS, type Renewal } from '../../core/leases/terms.js';
import { counterId, type Step, type Store } from '../../core/limits/step.js';
import type { Rules } from '../../core/rules/rules.js';
import { type Clock, systemClock, type Timer } from '../../runtime/clock.js';
import { LeaseQuota } from './quota.js';

/** Past this, busy keys are decided in the store. */
const MAX_LEASED_KEYS = 100_000;
/** Renewals that share one call to the store. Each may bring a refund as well as a draw. */
const TOGETHER = 128;

interface Account {
  readonly plan: LeasePlan;
  drawing: Promise<void> | undefined;
}

function drawsOf(accounts: readonly Account[]): Promise<unknown> {
  return Promise.all(new Set(accounts.map((account) => account.drawing)));
}

/** Serves the renewals of the keys that this node owns: it runs each key's plan against the store. */
export class LeaseAllocator {
  private readonly accounts = new Map<string, Account>();
  private readonly quota = new LeaseQuota();
  private readonly sweeper: Timer;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock = systemClock,
  ) {
    this.sweeper = clock.every(LEASE_LIFETIME_MS / 2, () => this.sweep());
  }

  get size(): number {
    return this.accounts.size;
  }

  /** One grant for each renewal of a report. */
  async renew(
    client: string,
    sequence: number,
    renewals: readonly Renewal[],
    limits: Rules['limits'],
  ): Promise<Grant[]> {
    const served: Promise<Grant[]>[] = [];
    for (let i = 0; i < renewals.length; i += TOGETHER) {
      served.push(this.serve(client, sequence, renewals.slice(i, i + TOGETHER), limits));
    }
    return ([] as Grant[]).concat(...(await Promise.all(served)));
  }

  leasesOf(rule: string, key: string): ReturnType<LeasePlan['leases']> {
    return this.accounts.get(counterId(rule, key))?.plan.leases(this.clock.steadyNow()) ?? [];
  }

  close(): void {
    this.sweeper.cancel();
  }

  private async serve(
    client: string,
    sequence: number,
    renewals: readonly Renewal[],
    limits: Rules['limits'],
  ): Promise<Grant[]> {
    let now = this.clock.steadyNow();
    const refunds: Step[] = [];
    const accounts = renewals.map((renewal) => {
      const account = this.accountFor(client, renewal, limits, now);
      const due = account?.plan.report(client, sequence, renewal, now);
      account?.plan.moveRefunds(refunds);
      return due ? account : undefined;
    });
    const refunded = this.refund(refunds);
    const due = accounts.filter((account) => account !== undefined);
    if (due.some((account) => account.drawing)) {
      await drawsOf(due);
      now = this.clock.steadyNow();
    }
    this.draw(
      due.filter(({ plan, drawing }) => drawing === undefined && plan.wantsDraw(client, now)),
      now,
    );
    await Promise.all([refunded, drawsOf(due)]);
    now = this.clock.steadyNow();
    return accounts.map((account) => account?.plan.collect(client, now) ?? DECLINED);
  }

  private accountFor(
    client: string,
    { rule, key, release }: Renewal,
    limits: Rules['limits'],
    now: number,
  ): Account | undefined {
    const id = counterId(rule, key);
    const limit = limits.get(rule)?.limitFor(key);
    if (limit === undefined || (limit.leased && !this.quota.admits(client, id, release, now))) return undefined;
    let account = this.accounts.get(id);
    if (account) {
      account.plan.limit = limit;
    } else if (limit.leased && !release && this.accounts.size < MAX_LEASED_KEYS) {
      account = { plan: new LeasePlan(limit, key), drawing: undefined };
      this.accounts.set(id, account);
    }
    return account;
  }

  private draw(accounts: readonly Account[], now: number): void {
    if (accounts.length === 0) return;
    const drawing = this.store
      .apply(accounts.map(({ plan }) => plan.draw(now)))
      .then((drawn) => {
        for (let i = 0; i < accounts.length; i++) accounts[i]!.plan.distribute(drawn[i]!);
      })
      .finally(() => {
        for (const account of accounts) account.drawing = undefined;
      });
    for (const account of accounts) account.drawing = drawing;
  }

  private refund(refunds: readonly Step[]): Promise<unknown> | undefined {
    return refunds.length > 0 ? this.store.apply(refunds) : undefined;
  }

  private sweep(): void {
    const now = this.clock.steadyNow();
    this.quota.expire(now);
    const refunds: Step[] = [];
    for (const [id, { plan }] of this.accounts) {
      plan.expire(now);
      plan.moveRefunds(refunds);
      if (refunds.length >= TOGETHER) this.refund(refunds.splice(0));
      if (plan.size === 0) this.accounts.delete(id);
    }
    this.refund(refunds);
  }
}
