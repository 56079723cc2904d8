import { MAX_BATCH } from '../../core/input.js';
import type { Lease } from '../../core/leases/lease.js';
import { type Grant, MAX_LEASES, ROUND_MS, worthLeasing } from '../../core/leases/terms.js';
import type { Limit } from '../../core/limits/limit.js';
import { CHARGE, type Step } from '../../core/limits/step.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import type { Upstream } from '../connection/upstream.js';
import type { LeaseTable } from './lease-table.js';
import { BUSY_CALLS, isSmallBucket, RecentCalls } from './recent-calls.js';
import { RoundTrips } from './round-trips.js';

/** Past this many renewals under way, no lease is opened or renewed early. They would time out, and their grants be lost. */
const MAX_RENEWING = 2 * MAX_BATCH;
/** A message costs as much as a hundred renewals, so past this many leases, new ones wait to share the next one. */
const FEW_LEASES = 64;
/** In a larger batch, a check has too small a part of the message to count. */
const SMALL_BATCH = 16;
/** A key that is not busy gets a lease only if its limit has room for this many holders, so that its stock is not missed. */
const ROOM_FOR_HOLDERS = 10;
/** Such a key has this long to become busy, which it does only once its caller's other keys are leased too. */
const BUSY_WITHIN_MS = 3000;
/** Past this many calls that wait for renewals, others go to the store, whose queue sheds a flood. */
const MAX_WAITING = 8 * MAX_BATCH;
/** How long a limit whose lease was too slow goes without new ones. */
const SLOW_PAUSE_MS = 10_000;

export interface LeaseHooks {
  /** Undefined if the key no longer has this limit. */
  tableOf(limit: Limit, key: string): LeaseTable | undefined;
  /** The counts to send along with renewals. */
  takeUsage(): Usage[];
  granted(rule: string, key: string, grant: Grant): void;
}

/** Keeps this process's leases renewed. */
export class Leases {
  private readonly recent: RecentCalls;
  private readonly roundTrips: RoundTrips;
  /** Each lease, with its rule's table, from which it must be removed when it ends. */
  private readonly all = new Map<Lease, LeaseTable>();
  private readonly renewing = new Set<Lease>();
  /** The calls that wait for each lease's renewal. */
  private readonly waiting = new Map<Lease, (() => void)[]>();
  private waitingCalls = 0;
  /** Leases to renew at the end of this turn. The set keeps one from being in the outbox twice. */
  private readonly outbox: Outbox<Lease>;
  private readonly urgent = new Set<Lease>();
  private readonly messages = new Set<Promise<void>>();
  private readonly pausedUntil = new WeakMap<Limit, number>();
  /** The keys that a slow caller loops over, the last to be called first. */
  private toOpen: ReturnType<RoundTrips['take']> = [];
  /** New leases that wait for the timer. */
  private opening = 0;
  private closed = false;
  private timer: Timer | undefined;
  private timerAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly upstream: Upstream,
    private readonly clock: Clock,
    private readonly hooks: LeaseHooks,
  ) {
    this.recent = new RecentCalls(clock);
    this.roundTrips = new RoundTrips(clock);
    this.outbox = new Outbox(clock, (leases) => {
      this.urgent.clear();
      this.renew(
        leases.filter((lease) => this.all.has(lease) && !this.renewing.has(lease)),
        false,
      );
    });
  }

  get size(): number {
    return this.all.size;
  }

  /** Counts a call on a key that has no lease, and asks for one if it would be worth its renewals. */
  countCall(table: LeaseTable, limit: Limit, key: string, cost: number): void {
    const calls = this.recent.count(table.calls, limit, key);
    if (calls >= BUSY_CALLS && worthLeasing(limit, 1, cost)) this.open(table, limit, key)?.ask(cost * calls, calls);
  }

  /** Counts a batch that goes to the store, and asks for leases if the same keys keep costing a round trip. */
  countBatch(steps: readonly Step[]): void {
    this.recent.countSent(steps.length);
    if (steps.length > SMALL_BATCH) return;
    for (const { limit, key, operation, cost } of steps) {
      if (operation !== CHARGE || !worthLeasing(limit, ROOM_FOR_HOLDERS, cost) || isSmallBucket(limit)) continue;
      if (this.hooks.tableOf(limit, key)?.get(key) === undefined) this.roundTrips.count(limit, key, 1 / steps.length);
    }
    if (this.roundTrips.goingRound) this.toOpen = this.roundTrips.take().reverse();
    this.openNext();
  }

  /** Ends the sampling windows that are over. */
  age(now: number): void {
    this.recent.age(now);
    this.roundTrips.age(now);
    this.openNext();
  }

  /** For a lease that has run dry: renews it if that may help. True if the call is to wait for a renewal. */
  refill(lease: Lease): boolean {
    if (this.waitingCalls >= MAX_WAITING) return false;
    if (lease.ending) return true;
    if (lease.slow) return false;
    if (this.renewing.has(lease)) return true;
    if (this.closed || this.backlogged || !lease.miss(this.all.size > FEW_LEASES)) return false;
    this.hurry(lease);
    return true;
  }

  /** Gives the lease up, with a last renewal that hands its tokens back. False if that renewal cannot leave now. */
  end(lease: Lease): boolean {
    if (this.closed || this.renewing.has(lease)) return false;
    lease.ending = true;
    this.hurry(lease);
    return true;
  }

  /** Calls `resume` when the renewal that `refill` promised has an outcome. */
  afterRenewal(lease: Lease, resume: () => void): void {
    this.waitingCalls++;
    const waiting = this.waiting.get(lease);
    if (waiting) waiting.push(resume);
    else this.waiting.set(lease, [resume]);
  }

  /** Applies a changed rule, or with no limit for a key any more, ends its lease. */
  change(table: LeaseTable, limitFor: (key: string) => Limit | undefined): void {
    for (const lease of table.values()) {
      const limit = limitFor(lease.key);
      if (JSON.stringify(limit) === JSON.stringify(lease.limit)) continue;
      lease.change(limit ?? { ...lease.limit, leased: false }, this.clock.now());
      this.hurry(lease);
    }
  }

  /** Ends a lease at once. Its tokens go back unspent, and so do any that are on their way. */
  cancel(lease: Lease): void {
    lease.change({ ...lease.limit, leased: false }, this.clock.now());
    this.hurry(lease);
  }

  /** Hands back every token. */
  async close(): Promise<void> {
    this.closed = true;
    this.timer?.cancel();
    // A grant can be handed back only once it is here.
    await Promise.all(this.messages);
    this.renew([...this.all.keys()], true);
    await Promise.all(this.messages);
  }

  /** Opens as many of `toOpen` as the renewals under way leave room for. */
  private openNext(): void {
    while (this.toOpen.length > 0 && !this.backlogged) {
      const { limit, key } = this.toOpen.pop()!;
      const table = this.hooks.tableOf(limit, key);
      if (table && !table.get(key)) this.open(table, limit, key)?.expectBusyBy(this.clock.now() + BUSY_WITHIN_MS);
    }
  }

  private open(table: LeaseTable, limit: Limit, key: string): Lease | undefined {
    if (this.closed || this.upstream.down || this.all.size >= MAX_LEASES || this.backlogged) return undefined;
    const now = this.clock.now();
    const pausedUntil = this.pausedUntil.get(limit) ?? Number.NEGATIVE_INFINITY;
    if (now < pausedUntil) return undefined;
    const lease = table.open(limit, key, now);
    if (now < pausedUntil + SLOW_PAUSE_MS) lease.expectSlow();
    this.all.set(lease, table);
    if (this.all.size <= FEW_LEASES) {
      this.hurry(lease);
    } else {
      this.opening++;
      this.schedule(lease.renewAt + ROUND_MS);
    }
    return lease;
  }

  private get backlogged(): boolean {
    return this.renewing.size + this.urgent.size + this.opening >= MAX_RENEWING;
  }

  /** Renews it at the end of this turn, and not at its `renewAt`. */
  private hurry(lease: Lease): void {
    if (this.urgent.has(lease)) return;
    this.urgent.add(lease);
    this.outbox.add(lease);
  }

  /** One timer serves all leases. This moves it up to `at`, if that is sooner. */
  private schedule(at: number): void {
    if (this.closed || at >= this.timerAt) return;
    this.timer?.cancel();
    this.timerAt = at;
    this.timer = this.clock
      .after(Math.max(0, Math.ceil(at - this.clock.now())), () => this.renewDue())
      .keepAlive(false);
  }

  private renewDue(): void {
    const now = this.clock.now();
    const due: Lease[] = [];
    let next = Number.POSITIVE_INFINITY;
    for (const lease of this.all.keys()) {
      if (lease.renewAt - lease.earlyMs > now) next = Math.min(next, lease.renewAt);
      else if (!this.renewing.has(lease)) due.push(lease);
    }
    this.opening = 0;
    this.timerAt = Number.POSITIVE_INFINITY;
    this.schedule(next);
    this.renew(due, false);
  }

  private renew(leases: readonly Lease[], release: boolean): void {
    // While closing, only the release may leave; it answers the calls that wait for a renewal.
    if (this.closed && !release) return;
    for (let i = 0; i < leases.length; i += MAX_BATCH) {
      const message: Promise<void> = this.send(leases.slice(i, i + MAX_BATCH), release).finally(() =>
        this.messages.delete(message),
      );
      this.messages.add(message);
    }
  }

  private async send(leases: readonly Lease[], release: boolean): Promise<void> {
    const sentAt = this.clock.now();
    const limits = leases.map((lease) => lease.limit);
    const renewals = leases.map((lease) => {
      if (lease.tooSlow) this.pausedUntil.set(lease.limit, sentAt + SLOW_PAUSE_MS);
      const renewal = lease.renewal(sentAt, release || lease.ending || lease.obsolete || lease.tooSlow);
      this.all.get(lease)?.count(lease);
      if (renewal.release) this.drop(lease);
      this.renewing.add(lease);
      return renewal;
    });
    const usage = this.upstream.down ? [] : this.hooks.takeUsage();
    const response = await this.upstream.report({ renewals, usage }).catch(() => undefined);
    const now = this.clock.now();
    leases.forEach((lease, i) => {
      const waiting = this.waiting.get(lease) ?? [];
      this.waiting.delete(lease);
      this.waitingCalls -= waiting.length;
      this.renewing.delete(lease);
      const grant = response?.grants[i];
      if (grant) this.hooks.granted(lease.limit.rule, lease.key, grant);
      if (this.all.has(lease)) {
        if (grant) lease.accept(grant, sentAt, now);
        else lease.fail(now);
        // The rule changed while this grant was on its way.
        if (lease.limit !== limits[i]) lease.change(lease.limit, now);
        this.schedule(lease.renewAt);
      }
      for (const resume of waiting) resume();
    });
  }

  private drop(lease: Lease): void {
    const table = this.all.get(lease);
    if (table === undefined) return;
    table.delete(lease.key);
    this.all.delete(lease);
  }
}
