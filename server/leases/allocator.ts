import type { KeyPlan } from '../../core/leases/key-plan.js';
import { LeasePlan } from '../../core/leases/plan.js';
import { DECLINED, type Grant, LEASE_LIFETIME_MS, type Renewal } from '../../core/leases/terms.js';
import { WindowPlan } from '../../core/leases/window-plan.js';
import type { Limit } from '../../core/limits/limit.js';
import { counterId, type Step, type Store, type Verdict } from '../../core/limits/step.js';
import type { Rules } from '../../core/rules/rules.js';
import { type Clock, systemClock, type Timer } from '../../runtime/clock.js';
import { isDatedTooFar, markVoid, redate } from './postdated.js';
import { LeaseQuota } from './quota.js';

/** Past this, busy keys are decided in the store. */
const MAX_LEASED_KEYS = 100_000;
/** Renewals that share one call to the store. Each may bring a refund as well as a draw. */
const RENEWALS_A_BATCH = 128;

/** By client. */
export type Holders = ReadonlyMap<string, unknown>;

/** Where a key has a line, its holders take their share of it as other callers do. */
export interface DrawShares {
  /** The draw, leaving in the store what others are owed. */
  restrict(draw: Step, holders: Holders): Step;
  drew(draw: Step, v: Verdict, holders: Holders): void;
  /** A holder has handed tokens back. */
  returned(renewal: Renewal, holders: Holders): void;
  isContended(rule: string, key: string): boolean;
}

const UNSHARED: DrawShares = { restrict: (draw) => draw, drew: () => {}, returned: () => {}, isContended: () => false };

interface LeasedKey {
  readonly plan: KeyPlan;
  /** The draw under way. A key has one at a time. */
  drawing: Promise<void> | undefined;
}

function drawsOf(keys: readonly LeasedKey[]): Promise<unknown> {
  return Promise.all(new Set(keys.map((leased) => leased.drawing)));
}

/** When a rule's algorithm changes, a key has leases of both kinds for a moment. No counter's id starts with a colon. */
function leasedKeyId(rule: string, key: string, window: boolean): string {
  return `${window ? ':' : ''}${counterId(rule, key)}`;
}

/** Serves the renewals of the keys that this node owns: it runs each key's plan against the store. */
export class LeaseAllocator {
  private readonly keys = new Map<string, LeasedKey>();
  private readonly quota = new LeaseQuota();
  private readonly sweeper: Timer;
  /** Keys whose period has just been cut, and the work under way on such keys. */
  private readonly shortened: KeyPlan[] = [];
  private redating: Promise<unknown> | undefined;

  /** `mayPostdate` says whether every node that shares the store can read a charge that is dated ahead. */
  constructor(
    private readonly store: Store,
    private readonly clock: Clock = systemClock,
    private readonly mayPostdate: () => boolean = () => true,
    private readonly isShutOut: (limit: Limit, key: string) => boolean = () => false,
    private readonly shares: DrawShares = UNSHARED,
  ) {
    this.sweeper = clock.every(LEASE_LIFETIME_MS / 2, () => this.sweep());
  }

  get size(): number {
    return this.keys.size;
  }

  /** One grant for each renewal of a report. */
  async renew(
    client: string,
    sequence: number,
    renewals: readonly Renewal[],
    limits: Rules['limits'],
  ): Promise<Grant[]> {
    const served: Promise<Grant[]>[] = [];
    for (let i = 0; i < renewals.length; i += RENEWALS_A_BATCH) {
      served.push(this.serve(client, sequence, renewals.slice(i, i + RENEWALS_A_BATCH), limits));
    }
    return ([] as Grant[]).concat(...(await Promise.all(served)));
  }

  leasesOf(rule: string, key: string): ReturnType<KeyPlan['leases']> {
    const now = this.clock.steadyNow();
    return [false, true].flatMap((window) => this.keys.get(leasedKeyId(rule, key, window))?.plan.leases(now) ?? []);
  }

  /** This key has been reset. */
  reset(rule: string, key: string): void {
    markVoid(this.store, rule, key, this.keys.get(leasedKeyId(rule, key, true))?.plan.reset() ?? []);
  }

  close(): void {
    this.sweeper.cancel();
  }

  /** Records the renewals, refunds what they hand back, draws for the keys that need it, and collects each grant. */
  private async serve(
    client: string,
    sequence: number,
    renewals: readonly Renewal[],
    limits: Rules['limits'],
  ): Promise<Grant[]> {
    let now = this.clock.steadyNow();
    const refunds: Step[] = [];
    const keys = renewals.map((renewal) => {
      const leased = this.leasedKeyFor(client, renewal, limits, now);
      if (leased && renewal.returned > 0) this.shares.returned(renewal, leased.plan.holders);
      const due = leased?.plan.report(client, sequence, renewal, now);
      leased?.plan.moveRefunds(refunds);
      return due ? leased : undefined;
    });
    const refunded = this.refund(refunds);
    if (this.shortened.length > 0) this.redateShortened();
    const due = keys.filter((leased) => leased !== undefined);
    // Another holder's draw may bring enough for this one too.
    if (due.some((leased) => leased.drawing)) {
      await drawsOf(due);
      now = this.clock.steadyNow();
    }
    while (this.redating) {
      await this.redating;
      now = this.clock.steadyNow();
    }
    this.draw(
      due.filter(({ plan, drawing }) => drawing === undefined && plan.wantsDraw(client, now)),
      now,
    );
    await Promise.all([refunded, drawsOf(due)]);
    now = this.clock.steadyNow();
    return keys.map((leased) => {
      const grant = leased?.plan.collect(client, now) ?? DECLINED;
      if (leased === undefined) return grant;
      const { limit, key } = leased.plan;
      // Only the store's refusal locks a key out, and only its line knows priorities. So those holders refuse nothing.
      const limited = grant.limited && !limit.lockout && !limit.priorities;
      if (this.shares.isContended(limit.rule, key)) return { ...grant, limited, contended: true };
      return limited === grant.limited ? grant : { ...grant, limited };
    });
  }

  private leasedKeyFor(
    client: string,
    { rule, key, release, window }: Renewal,
    limits: Rules['limits'],
    now: number,
  ): LeasedKey | undefined {
    const id = leasedKeyId(rule, key, window);
    const limit = limits.get(rule)?.limitFor(key);
    if (limit === undefined) return undefined;
    const shutOut = this.isShutOut(limit, key);
    const lends =
      limit.leased && !shutOut && window !== limit.traits.bucket && (!limit.traits.postdates || this.mayPostdate());
    if (lends && !this.quota.admits(client, id, release, now)) return undefined;
    let leased = this.keys.get(id);
    if (leased) {
      if (isDatedTooFar(leased.plan.limit, limit)) this.shortened.push(leased.plan);
      leased.plan.limit = lends ? limit : { ...limit, leased: false };
    } else if (lends && !release && this.keys.size < MAX_LEASED_KEYS) {
      leased = { plan: window ? new WindowPlan(limit, key) : new LeasePlan(limit, key), drawing: undefined };
      this.keys.set(id, leased);
    }
    return leased;
  }

  private redateShortened(): void {
    const work = Promise.allSettled([this.redating, redate(this.store, this.shortened.splice(0))]).then(() => {
      if (this.redating === work) this.redating = undefined;
    });
    this.redating = work;
  }

  private draw(keys: readonly LeasedKey[], now: number): void {
    if (keys.length === 0) return;
    const draws = keys.map(({ plan }) => this.shares.restrict(plan.draw(now), plan.holders));
    const drawing = this.store
      .apply(draws)
      .then((drawn) => {
        for (let i = 0; i < keys.length; i++) {
          keys[i]!.plan.distribute(drawn[i]!);
          this.shares.drew(draws[i]!, drawn[i]!, keys[i]!.plan.holders);
        }
      })
      .finally(() => {
        for (const leased of keys) leased.drawing = undefined;
      });
    for (const leased of keys) leased.drawing = drawing;
  }

  private refund(refunds: readonly Step[]): Promise<unknown> | undefined {
    return refunds.length > 0 ? this.store.apply(refunds) : undefined;
  }

  private sweep(): void {
    const now = this.clock.steadyNow();
    this.quota.expire(now);
    const refunds: Step[] = [];
    for (const [id, { plan }] of this.keys) {
      plan.expire(now);
      plan.moveRefunds(refunds);
      if (refunds.length >= RENEWALS_A_BATCH) this.refund(refunds.splice(0));
      if (plan.isOver(now)) this.keys.delete(id);
    }
    this.refund(refunds);
  }
}
