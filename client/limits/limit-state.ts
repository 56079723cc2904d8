import { ContendedKeys } from '../../core/fairness/contended-keys.js';
import { checkKey } from '../../core/input.js';
import { type Grant, ROUND_MS } from '../../core/leases/terms.js';
import type { CallTerms } from '../../core/limits/call-terms.js';
import type { Limit, OnFailure } from '../../core/limits/limit.js';
import { checkPauseLength } from '../../core/limits/pause.js';
import { DRAW, type Step, step, type Verdict, verdict } from '../../core/limits/step.js';
import type { ChangedKeys } from '../../core/rules/override-table.js';
import type { Rules } from '../../core/rules/rules.js';
import { dateOf } from '../../core/usage/backlog.js';
import type { Ban } from '../../proto/gen/weir/v1/limiter.js';
import { Batcher } from '../../runtime/batcher.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import type { Upstream } from '../connection/upstream.js';
import { Leases } from '../leases/leases.js';
import { OptimisticKeys } from '../optimistic/keys.js';
import { OptimisticSync, type SyncHost } from '../optimistic/sync.js';
import { BanTable } from './ban-table.js';
import type { Check } from './check.js';
import { LocalRules } from './local-rules.js';
import { Outage } from './outage.js';
import { Pauses } from './pause.js';
import { Refusals } from './refusals.js';
import { SettlementQueue } from './settlement-queue.js';
import { WriteBacks } from './write-backs.js';

/** All that one client holds for its limits, and its upkeep. `Limiter` decides with it. */
export class LimitState {
  readonly rules: LocalRules;
  readonly leases: Leases;
  readonly refusals: Refusals;
  readonly bans: BanTable;
  /** A call on one of these that names its tenant or priority goes to the node, since a lease knows neither. */
  readonly contended: ContendedKeys = new ContendedKeys();
  readonly pauses: Pauses;
  readonly optimistic: OptimisticKeys;
  readonly optimisticSync: OptimisticSync;
  readonly outage: Outage;
  readonly writeBacks: WriteBacks;
  readonly settling: SettlementQueue;
  /** Carries checks to the store. */
  readonly batcher: Batcher;
  closed = false;
  /** Some rule is a leaky bucket. */
  private pacing = false;
  private readonly ticker: Timer;

  constructor(
    private readonly upstream: Upstream,
    beforeContact: OnFailure | undefined,
    private readonly clock: Clock,
  ) {
    this.rules = new LocalRules(beforeContact, clock);
    this.leases = new Leases(upstream, clock, {
      tableOf: (limit, key) =>
        this.limitFor(limit.rule, key) === limit && this.pauses.leftMs(limit.rule, key) === 0
          ? this.rules.get(limit.rule)!.leases
          : undefined,
      takeUsage: () => (this.holdsUsage ? [] : this.rules.takeUsage()),
      granted: (rule, key, grant) => this.rememberGrant(rule, key, grant),
    });
    this.refusals = new Refusals(clock);
    this.bans = new BanTable(clock);
    this.pauses = new Pauses(upstream, clock);
    this.writeBacks = new WriteBacks(upstream, clock);
    this.outage = new Outage((s) => this.rules.get(s.limit.rule)?.leases.get(s.key), this.writeBacks.backlog, clock);
    this.settling = new SettlementQueue(upstream, clock);
    this.batcher = new Batcher((steps, startedAt) => {
      // A check must not be refused for want of a permit that this process has just released.
      this.settling.flush();
      this.writeBacks.sendFor(steps);
      this.leases.countBatch(steps);
      return upstream.apply(steps, startedAt);
    }, clock);
    this.optimistic = new OptimisticKeys(clock);
    const host: SyncHost = {
      limitFor: (rule, key, terms) => this.limitFor(rule, key, terms),
      confirmed: (s, v, askedAt) => this.rememberLevel(s, v, askedAt),
      unanswered: ({ limit, key, cost }, now) =>
        this.writeBacks.backlog.add(limit, key, cost, dateOf(limit, now, this.optimistic.storeTime(now))),
    };
    this.optimisticSync = new OptimisticSync(this.optimistic, this.batcher, host, clock);
    this.ticker = clock.every(ROUND_MS, () => this.tick());
  }

  get down(): boolean {
    return this.upstream.down;
  }

  /** A broken network takes seconds to be known as an outage, and counts sent into it are lost. */
  private get holdsUsage(): boolean {
    return this.down || this.upstream.inDoubt === true;
  }

  /** `final` is false for rules that stand in until the first contact. */
  setRules(rules: Rules, final: boolean = true, only?: ChangedKeys): void {
    if (!only) this.pacing = [...rules.limits.values()].some(({ base }) => base.traits.paces);
    this.rules.set(rules, final, (local, rule) => {
      local.refusals.clear();
      if (rule) this.outage.levels.revise(rule, this.clock.now(), only && (only.get(rule.base.rule) ?? []));
      this.leases.change(local.leases, (key) => rule?.limitFor(key));
    });
    // A check on a rule that is no longer optimistic would not send its key's count first.
    this.optimisticSync.flush();
  }

  limitFor(rule: string, key: string, terms?: CallTerms): Limit | undefined {
    return this.rules.get(rule)?.rule.limitFor(key, terms);
  }

  paces(rule: string, key: string): boolean {
    return this.limitFor(rule, key)?.traits.paces === true;
  }

  /** Whether a leaky bucket's turns are shared out by its line. The store would give them first come, first served. */
  isPacedInLine(checks: readonly Check[]): boolean {
    if (!this.pacing || !Array.isArray(checks)) return false;
    return checks.some((check) => {
      const limit = this.limitFor(check?.rule, check?.key);
      return limit?.traits.paces && (limit.priorities !== undefined || this.contended.has(limit.rule, check.key));
    });
  }

  /** Keeps the usage that the store has told of a key, to count on from in an outage. */
  rememberLevel(s: Step, v: Verdict, at: number): void {
    if (this.upstream.remote && s.limit.understood && !v.paused) this.outage.levels.remember(s, v, at);
  }

  /** Tokens have come back to this key, so a remembered refusal may no longer hold. */
  forgetRefusal(rule: string, key: string): void {
    this.rules.get(rule)?.refusals.delete(key);
  }

  /** A key that is locked out loses its lease, so the leased path never has to look for a lockout. */
  followBans(bans: readonly Ban[], complete: boolean): void {
    this.bans.follow(bans, complete);
    for (const { rule, key, leftMs } of bans) {
      const lease = this.rules.get(rule)?.leases.get(key);
      if (lease?.limit.lockout && leftMs > 0) this.leases.cancel(lease);
    }
  }

  /** A paused key loses its lease too. Returns the pauses that are over. */
  followPauses(pauses: readonly Ban[], complete: boolean): Ban[] {
    for (const { rule, key, leftMs } of pauses) if (leftMs > 0) this.cancelLease(rule, key);
    return [...this.pauses.follow(pauses, complete), ...pauses.filter(({ leftMs }) => leftMs === 0)];
  }

  /** Throws if the pause is malformed. Resolves to whether the cluster confirmed it. */
  pause(rule: string, key: string, ms: number): Promise<boolean> {
    checkKey(key);
    checkPauseLength(ms);
    if (this.rules.get(rule) === undefined) this.rules.standIn(rule);
    if (ms > 0) this.cancelLease(rule, key);
    return this.pauses.start(rule, key, ms);
  }

  /** This key has been reset. */
  forgetUsage(rule: string, key: string): void {
    this.cancelLease(rule, key);
    this.optimistic.forget(rule, key);
    this.outage.forget(rule, key);
    this.writeBacks.forget(rule, key);
  }

  /** Sends what is waiting, hands back leased tokens and reports the last counts. */
  async close(): Promise<void> {
    this.closed = true;
    this.ticker.cancel();
    this.settling.close();
    this.batcher.flush();
    await Promise.all([
      this.leases.close(),
      this.reportLastUsage(),
      this.sendLastCounts(),
      this.settling.sendHeld(),
      this.pauses.close(),
    ]);
  }

  private cancelLease(rule: string, key: string): void {
    const lease = this.rules.get(rule)?.leases.get(key);
    if (lease) this.leases.cancel(lease);
  }

  private async sendLastCounts(): Promise<void> {
    await this.optimisticSync.close();
    // Counts that got no answer have become write-backs.
    await this.writeBacks.close();
    // A settlement on an optimistic key has waited for its count.
    this.settling.close();
  }

  /** Grants are a leased key's only news of the store. */
  private rememberGrant(rule: string, key: string, { remaining, resetMs, contended }: Grant): void {
    if (contended) this.contended.add(rule, key, this.clock.now());
    const limit = resetMs > 0 && this.limitFor(rule, key);
    if (!limit) return;
    this.rememberLevel(step(limit, key, DRAW, 0), verdict(true, remaining, 0, resetMs, 0, false), this.clock.now());
  }

  private tick(): void {
    const now = this.clock.now();
    this.refusals.sweep(now);
    this.contended.sweep(now);
    this.pauses.tick(now);
    this.leases.age(now);
    this.optimisticSync.ask(this.optimistic.sweep(now, this.down));
    this.optimisticSync.sendOverdue(now);
    this.outage.sweep(now);
    this.writeBacks.sendAll();
    this.settling.sendHeld();
    this.rules.tick(now, this.holdsUsage);
    // With leases, the counts travel with their renewals.
    if (!this.holdsUsage && this.leases.size === 0) this.reportUsage();
  }

  /** After an outage, the counts may take several reports. */
  private async reportLastUsage(): Promise<void> {
    const reports: Promise<void>[] = [];
    while (this.rules.hasUsage) reports.push(this.reportUsage());
    await Promise.all(reports);
  }

  private async reportUsage(): Promise<void> {
    // Counts that are lost with their stream are not sent again, which could count them twice.
    if (this.rules.hasUsage) await this.upstream.report({ usage: this.rules.takeUsage() }).catch(() => {});
  }
}
