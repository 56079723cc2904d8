import { quote, unknownRule } from '../../core/error.js';
import { checkCount, checkKey, checkLength, invalid, MAX_CHECKS } from '../../core/input.js';
import { SYNC_MS } from '../../core/leases/terms.js';
import { combine, type Decision, dated, decisionOf } from '../../core/limits/decision.js';
import type { Limit, OnFailure } from '../../core/limits/limit.js';
import type { Fleet } from '../../core/limits/outage-share.js';
import { CHARGE, PEEK, refuses, type Step, step, type Verdict } from '../../core/limits/step.js';
import type { Rules } from '../../core/rules/rules.js';
import { WriteBackQueue } from '../../core/usage/write-back-queue.js';
import { Batcher, type Waiter } from '../../runtime/batcher.js';
import type { Clock, Timer } from '../../runtime/clock.js';
import { UNKNOWN_RULE } from '../../wire/columns.js';
import type { Upstream } from '../connection/upstream.js';
import { Leases } from '../leases/leases.js';
import { BUSY_CALLS, RecentCalls } from '../leases/recent-calls.js';
import { hearingGrants } from './hearing-grants.js';
import { LocalRules } from './local-rules.js';
import { MAX_OUTAGE_KEYS, Outage } from './outage.js';
import { leaseVerdict, longestDelay, openSteps, type PendingCheck } from './pending-check.js';
import { Refusals } from './refusals.js';
import { SettlementQueue } from './settlement-queue.js';

export interface Check {
  rule: string;
  key: string;
  /** A whole number of tokens; 1 by default. */
  cost?: number | undefined;
}

export interface AcquireMode {
  readonly operation: typeof CHARGE | typeof PEEK;
  /** The longest delay that a leaky bucket may impose. */
  readonly maxDelayMs: number;
  /** False for one of several tries at the same request. */
  readonly counted: boolean;
}

export const CHARGING: AcquireMode = { operation: CHARGE, maxDelayMs: Number.POSITIVE_INFINITY, counted: true };
export const PEEKING: AcquireMode = { operation: PEEK, maxDelayMs: Number.POSITIVE_INFINITY, counted: false };

/** A request that is being decided. It is its own waiter, which saves the hot path two closures. */
class Request implements Waiter {
  constructor(
    private readonly limiter: Limiter,
    readonly parts: readonly PendingCheck[],
    readonly mode: AcquireMode,
    readonly resolve: (decision: Decision) => void,
    readonly reject: (error: unknown) => void,
  ) {}

  answer(verdicts: readonly Verdict[], offset: number, startedAt: number): void {
    this.limiter.answered(this, verdicts, offset, startedAt);
  }

  fail(): void {
    this.limiter.unanswered(this);
  }
}

/**
 * The one decision path, behind the SDK and behind a node's own `Acquire`. It answers each check from a lease
 * or a remembered refusal if it can, asks the store about the rest, and follows `onFailure` if nobody answers.
 */
export class Limiter {
  readonly rules: LocalRules;
  private readonly refusals: Refusals;
  private readonly recent: RecentCalls;
  private readonly writeBacks = new WriteBackQueue(MAX_OUTAGE_KEYS, {
    now: () => this.clock.now(),
    newId: () => this.clock.uniqueId(),
    deliver: (writeBack) => this.upstream.report({ writeBack }),
  });
  private writingBack: Promise<void> | undefined;
  readonly outage: Outage;
  readonly settling: SettlementQueue;
  private readonly leases: Leases;
  private readonly batcher: Batcher;
  private readonly ticker: Timer;

  constructor(
    private readonly upstream: Upstream,
    beforeContact: OnFailure | undefined,
    private readonly clock: Clock,
  ) {
    this.rules = new LocalRules(beforeContact, clock);
    this.refusals = new Refusals(clock);
    this.recent = new RecentCalls(clock);
    this.outage = new Outage((s) => this.rules.get(s.limit.rule)?.leases.get(s.key), this.writeBacks.backlog, clock);
    this.ticker = clock.every(SYNC_MS, () => this.tick());
    this.leases = new Leases(
      upstream.remote ? hearingGrants(upstream, this.rules, this.outage.levels, clock) : upstream,
      () => this.rules.takeUsage(),
      clock,
    );
    this.settling = new SettlementQueue(upstream, clock);
    this.batcher = new Batcher((steps, startedAt) => {
      // A check must not be refused for want of a permit that this process has just released.
      this.settling.flush();
      if (!this.writeBacks.empty) this.writeBackFirst(steps);
      return upstream.apply(steps, startedAt);
    }, clock);
  }

  set fleet(fleet: Fleet) {
    this.outage.fleet = fleet;
  }

  /** `final` is false for rules that stand in until the first contact. */
  setRules(rules: Rules, final: boolean = true): void {
    this.rules.set(rules, final, (local, rule) => {
      local.refusals.clear();
      if (rule) this.outage.levels.revise(rule, this.clock.now());
      this.leases.change(local, (key) => rule?.limitFor(key));
    });
  }

  /** The fast path: a decision if the key's lease has the tokens. Otherwise nothing has been counted. */
  fromLease(rule: string, key: string, cost: number): Decision | undefined {
    const local = this.rules.get(rule);
    return (cost === 1 ? local?.prepaid.spend(key) : undefined) ?? local?.admit(key, cost);
  }

  /** A decision if one can be made without the cluster. A miss counts towards a lease for the key. */
  tryLocal(rule: string, key: string, cost: number): Decision | undefined {
    const part = this.partOf(rule, key, cost, CHARGE, 0);
    this.consult(part, true);
    if (part.verdict === undefined && this.upstream.down) part.verdict = this.outage.decide([part.step])[0];
    if (part.verdict !== undefined) return this.conclude([part], CHARGING);
    if (part.lease) this.leases.refill(part.lease);
    return undefined;
  }

  decide(checks: readonly Check[], mode: AcquireMode): Promise<Decision> {
    return new Promise((resolve, reject) => {
      this.route(new Request(this, this.partsOf(checks, mode), mode, resolve, reject));
    });
  }

  /** As `decide` when charging one check, with fewer objects. */
  charge(rule: string, key: string, cost: number): Promise<Decision> {
    return new Promise((resolve, reject) => {
      const part = this.partOf(rule, key, cost, CHARGE, CHARGING.maxDelayMs);
      this.route(new Request(this, [part], CHARGING, resolve, reject));
    });
  }

  /** As `decide` when charging, but with no promise if this process has the answer. Throws if the request is malformed. */
  decideAtOnce(checks: readonly Check[]): Decision | Promise<Decision> {
    let decision: Decision | undefined;
    const keep = (made: Decision): void => {
      decision = made;
    };
    // Only an answer from the cluster rejects, and that comes in a later turn.
    const request = new Request(this, this.partsOf(checks, CHARGING), CHARGING, keep, () => {});
    this.route(request);
    return decision ?? new Promise((resolve, reject) => Object.assign(request, { resolve, reject }));
  }

  /** Whether waiting could ever help. Throws if the request is malformed. */
  canPass(checks: readonly Check[]): boolean {
    return this.partsOf(checks, CHARGING).every(({ step: s }) => s.cost <= s.limit.capacity || s.limit.shadow);
  }

  /** Tokens have come back to this key, so a remembered refusal may no longer hold. */
  forgetRefusal(rule: string, key: string): void {
    this.rules.get(rule)?.refusals.delete(key);
  }

  /** An operator has reset this key. */
  forgetUsage(rule: string, key: string): void {
    this.outage.forget(rule, key);
    this.writeBacks.forget(rule, key);
  }

  get down(): boolean {
    return this.upstream.down;
  }

  limitFor(rule: string, key: string): Limit | undefined {
    return this.rules.get(rule)?.rule.limitFor(key);
  }

  paces(rule: string, key: string): boolean {
    return this.limitFor(rule, key)?.algorithm === 'leaky-bucket';
  }

  /** Sends what is waiting, hands back leased tokens and reports the last counts. */
  async close(): Promise<void> {
    this.ticker?.cancel();
    this.settling.flush();
    this.batcher.flush();
    await Promise.all([this.leases.close(), this.reportUsage(), this.writeBack().then(() => this.writeBack())]);
  }

  answered(request: Request, verdicts: readonly Verdict[], offset: number, startedAt: number): void {
    if (verdicts[offset] === UNKNOWN_RULE) {
      this.putBack(request.parts);
      const missing = request.parts.find((part) => !this.rules.get(part.step.limit.rule)) ?? request.parts[0]!;
      request.reject(unknownRule(missing.step.limit.rule));
      return;
    }
    const { parts } = request;
    let next = offset;
    let passes = true;
    for (const part of parts) {
      part.asked = part.verdict === undefined;
      part.verdict ??= verdicts[next++]!;
      passes &&= !refuses(part.step, part.verdict);
    }
    for (const part of parts) if (part.asked) this.learn(part, request, passes, startedAt);
    this.finish(request);
  }

  unanswered(request: Request): void {
    const verdicts = this.outage.decide(openSteps(request.parts));
    for (const part of request.parts) part.verdict ??= verdicts.shift();
    this.finish(request);
  }

  /** Keeps what the store has said of a check. */
  private learn(part: PendingCheck, request: Request, passes: boolean, askedAt: number): void {
    const { local, step: s } = part;
    const v = part.verdict!;
    if (this.upstream.remote) this.outage.levels.remember(s, v, askedAt);
    if (passes && v.fits) {
      part.lease?.countDirect(s.cost);
      if (local.refusals.size > 0 && s.operation === CHARGE) local.refusals.delete(s.key);
    } else if (this.speaksForKey(part, request)) {
      this.refusals.remember(local, s, v, askedAt);
    }
  }

  private partsOf(checks: readonly Check[], { operation, maxDelayMs }: AcquireMode): PendingCheck[] {
    if (!Array.isArray(checks) || checks.length === 0) throw invalid('a request needs at least one check');
    checkLength(checks.length, 'checks', MAX_CHECKS);
    return checks.map((check) => {
      if (typeof check !== 'object' || check === null) throw invalid(`a check is { rule, key }, not ${quote(check)}`);
      return this.partOf(check.rule, check.key, check.cost ?? 1, operation, maxDelayMs);
    });
  }

  private partOf(
    name: string,
    key: string,
    cost: number,
    operation: AcquireMode['operation'],
    maxDelayMs: number,
  ): PendingCheck {
    checkKey(key);
    if (cost !== 1) checkCount(cost, 'cost');
    const local = this.rules.get(name) ?? this.rules.standIn(name);
    const limit = local.rule.limitFor(key);
    const delayMs = limit.algorithm === 'leaky-bucket' ? longestDelay(limit, maxDelayMs) : Number.POSITIVE_INFINITY;
    return {
      local,
      step: step(limit, key, operation, cost, delayMs),
      verdict: undefined,
      lease: undefined,
      askedAt: 0,
      leased: false,
      asked: false,
    };
  }

  /** Fills in the part's verdict if this process has one. `fresh` is false when a call tries again. */
  private consult(part: PendingCheck, fresh: boolean): void {
    const { limit, key, cost } = part.step;
    const leasable = limit.leased && cost <= limit.capacity;
    const lease = leasable ? part.local.leases.get(key) : undefined;
    part.lease = lease;
    if (lease) {
      part.askedAt = this.clock.now();
      if (fresh) lease.ask(cost);
      part.leased = lease.take(cost, part.askedAt);
      if (part.leased) part.verdict = leaseVerdict(lease, true, 0);
      else if (lease.limited) part.verdict = leaseVerdict(lease, false, lease.waitMs(cost, part.askedAt));
    } else if (leasable && fresh) {
      const calls = this.recent.count(part.local, limit, key);
      if (calls >= BUSY_CALLS) this.leases.open(part.local, limit, key, cost, calls);
    }
    part.verdict ??= this.refusals.recall(part.local, part.step, false);
  }

  /** `startedAt` is set when the request comes back from waiting for a renewal. */
  private route(request: Request, startedAt?: number): void {
    const { parts } = request;
    const fresh = startedAt === undefined;
    let open = 0;
    let dry: PendingCheck | undefined;
    for (const part of parts) {
      if (part.verdict === undefined && request.mode.operation === CHARGE) this.consult(part, fresh);
      if (part.verdict === undefined) {
        open++;
        if (part.lease && fresh && this.leases.refill(part.lease)) dry = part;
      } else if (refuses(part.step, part.verdict)) {
        this.refuse(request, startedAt);
        return;
      }
    }
    if (open === 0) {
      this.finish(request);
    } else if (this.upstream.down) {
      this.unanswered(request);
    } else if (dry) {
      this.routeAfterRenewal(request, dry);
    } else {
      this.batcher.add(openSteps(parts), request, startedAt);
    }
  }

  /** One check is known to refuse. Another may refuse for longer, so the retry time needs a verdict on each. */
  private refuse(request: Request, startedAt: number | undefined): void {
    let open = 0;
    for (const part of request.parts) {
      const { local, step: s } = part;
      part.verdict ??= this.refusals.recall(local, s, false) ?? this.refusals.recall(local, s, true);
      const lease = part.verdict === undefined ? local.leases.get(s.key) : undefined;
      if (lease && lease.held >= s.cost) part.verdict = leaseVerdict(lease, true, 0);
      if (part.verdict !== undefined) continue;
      part.step = step(s.limit, s.key, PEEK, s.cost, s.maxDelayMs);
      open++;
    }
    if (open === 0) this.finish(request);
    else if (this.upstream.down) this.unanswered(request);
    else this.batcher.add(openSteps(request.parts), request, startedAt);
  }

  /** The store could refuse for want of the very tokens that are on their way here. */
  private routeAfterRenewal(request: Request, { lease, askedAt }: PendingCheck): void {
    this.leases.afterRenewal(lease!, () => this.route(request, askedAt));
  }

  private finish(request: Request): void {
    const { parts, mode, resolve } = request;
    const decision = this.conclude(parts, mode);
    let delayMs = 0;
    if (decision.allowed && mode.operation === CHARGE) {
      for (const part of parts) if (!part.step.limit.shadow) delayMs = Math.max(delayMs, part.verdict!.waitMs);
    }
    if (delayMs > 0) this.clock.after(Math.ceil(delayMs), () => request.resolve(decision));
    else resolve(decision);
  }

  private conclude(parts: readonly PendingCheck[], { operation, counted }: AcquireMode): Decision {
    if (parts.length === 1) {
      const part = parts[0]!;
      const decision = dated(decisionOf(part.step, part.verdict!, operation === CHARGE), this.clock);
      if (part.leased) part.local.leased++;
      if (counted) part.local.count(decision);
      return decision;
    }
    const passes = !parts.some((part) => refuses(part.step, part.verdict!));
    if (!passes) this.putBack(parts);
    else for (const part of parts) if (part.leased) part.local.leased++;
    const decision = combine(
      parts.map((part) => dated(decisionOf(part.step, part.verdict!, passes && operation === CHARGE), this.clock)),
    );
    if (counted) this.rules.count(decision);
    return decision;
  }

  private putBack(parts: readonly PendingCheck[]): void {
    for (const part of parts) {
      if (part.leased) part.lease!.putBack(part.step.cost, part.askedAt, part.verdict!.degraded);
    }
  }

  /** A refusal is worth remembering unless it was a peek, the rule has changed, or the request named the key twice. */
  private speaksForKey({ local, step: s }: PendingCheck, { parts, mode }: Request): boolean {
    return (
      mode.operation === CHARGE &&
      local.rule.limitFor(s.key) === s.limit &&
      parts.every((other) => other.step === s || other.local !== local || other.step.key !== s.key)
    );
  }

  private tick(): void {
    const now = this.clock.now();
    this.refusals.sweep(now);
    this.recent.age(now);
    this.outage.sweep(now);
    this.writeBack();
    // With leases, the counts travel with their renewals.
    if (!this.upstream.down && this.leases.size === 0) this.reportUsage();
  }

  /** The store must hear what was admitted on these keys in an outage before it decides them. */
  writeBackFirst(steps: readonly Pick<Step, 'limit' | 'key'>[]): void {
    const { writeBacks } = this;
    const owing = steps.filter(({ limit, key }) => writeBacks.backlog.has(limit.rule, key));
    writeBacks.hurry(owing.map(({ limit, key }) => [limit.rule, key]));
  }

  /** What fails stays in the queue for the next tick. */
  private async writeBack(): Promise<void> {
    if (this.writeBacks.empty || this.upstream.down) return;
    this.writingBack ??= this.writeBacks
      .flush()
      .catch(() => {})
      .finally(() => {
        this.writingBack = undefined;
      });
    await this.writingBack;
  }

  private async reportUsage(): Promise<void> {
    // Counts that are lost with their stream are not sent again, which could count them twice.
    if (this.rules.hasUsage) await this.upstream.report({ usage: this.rules.takeUsage() }).catch(() => {});
  }
}
