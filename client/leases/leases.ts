import { MAX_BATCH } from '../../core/input.js';
import { Lease } from '../../core/leases/lease.js';
import { type Grant, MAX_LEASES, ROUND_MS, worthLeasing } from '../../core/leases/terms.js';
import type { Limit } from '../../core/limits/limit.js';
import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { Outbox } from '../../runtime/outbox.js';
import type { Upstream } from '../connection/upstream.js';

/** Past this many renewals under way, no lease is opened or renewed early. They would time out, and their grants be lost. */
const MAX_RENEWING = 2 * MAX_BATCH;
/** A message costs as much as a hundred renewals, so past this many leases, new ones wait to share the next one. */
const FEW_LEASES = 64;
/** How long a limit whose lease was too slow goes without new ones. */
const SLOW_PAUSE_MS = 10_000;

/** One rule's leases. */
type ByKey = Map<string, Lease>;

export interface LeaseHooks {
  /** The counts to send along with renewals. */
  takeUsage(): Usage[];
  granted(rule: string, key: string, grant: Grant): void;
}

/** Keeps this process's leases renewed. */
export class Leases {
  /** Each lease, with its rule's map, from which it must be removed when it ends. */
  private readonly all = new Map<Lease, ByKey>();
  private readonly renewing = new Set<Lease>();
  /** The calls that wait for each lease's renewal. */
  private readonly waiting = new Map<Lease, (() => void)[]>();
  /** Leases to renew at the end of this turn. The set keeps one from being in the outbox twice. */
  private readonly outbox: Outbox<Lease>;
  private readonly urgent = new Set<Lease>();
  private readonly messages = new Set<Promise<void>>();
  private readonly pausedUntil = new WeakMap<Limit, number>();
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

  /** Asks for a lease on a key that has had this many calls of late, if it would be worth its renewals. */
  open(byKey: ByKey, limit: Limit, key: string, cost: number, calls: number): void {
    if (this.closed || this.upstream.down || this.all.size >= MAX_LEASES || this.backlogged) return;
    if (!worthLeasing(limit, 1, cost)) return;
    const now = this.clock.now();
    const pausedUntil = this.pausedUntil.get(limit) ?? Number.NEGATIVE_INFINITY;
    if (now < pausedUntil) return;
    const lease = new Lease(limit, key, now);
    if (now < pausedUntil + SLOW_PAUSE_MS) lease.expectSlow();
    lease.ask(cost * calls, calls);
    byKey.set(key, lease);
    this.all.set(lease, byKey);
    if (this.all.size <= FEW_LEASES) {
      this.hurry(lease);
    } else {
      this.opening++;
      this.schedule(lease.renewAt + ROUND_MS);
    }
  }

  /** For a lease that has run dry: renews it if that may help. True if a renewal is on its way. */
  refill(lease: Lease): boolean {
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
    const waiting = this.waiting.get(lease);
    if (waiting) waiting.push(resume);
    else this.waiting.set(lease, [resume]);
  }

  /** Applies a changed rule, or with no limit for a key any more, ends its lease. */
  change(byKey: ByKey, limitFor: (key: string) => Limit | undefined): void {
    for (const lease of byKey.values()) {
      const limit = limitFor(lease.key);
      if (JSON.stringify(limit) === JSON.stringify(lease.limit)) continue;
      lease.change(limit ?? { ...lease.limit, leased: false }, this.clock.now());
      this.hurry(lease);
    }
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
    this.timer = this.clock.after(Math.ceil(at - this.clock.now()), () => this.renewDue()).keepAlive(false);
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
    const byKey = this.all.get(lease);
    if (byKey === undefined) return;
    byKey.delete(lease.key);
    this.all.delete(lease);
  }
}
