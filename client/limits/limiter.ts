import { unknownRule } from '../../core/error.js';
import { MAX_KEY_LENGTH } from '../../core/input.js';
import { combine, type Decision, Decisions } from '../../core/limits/decision.js';
import type { Flow } from '../../core/limits/flow.js';
import { pausedVerdict } from '../../core/limits/pause.js';
import { CHARGE, PEEK, refuses, type Step, step, type Verdict, verdict } from '../../core/limits/step.js';
import type { Clock } from '../../runtime/clock.js';
import { UNKNOWN_RULE } from '../../wire/columns.js';
import { type AcquireMode, CHARGING, type Check } from './check.js';
import type { LimitState } from './limit-state.js';
import { leaseVerdict, openSteps, type PendingCheck, pendingChecks } from './pending-check.js';
import { Request } from './request.js';

const isName = (name: unknown): boolean => name == null || (typeof name === 'string' && name.length <= MAX_KEY_LENGTH);
const peekAt = (s: Step): Step => step(s.limit, s.key, PEEK, s.cost, s.maxDelayMs);

/**
 * The one decision path, behind the SDK and behind a node's own `Acquire`. It answers each check from a lease
 * or a remembered refusal if it can, asks the store about the rest, and follows `onFailure` if nobody answers.
 */
export class Limiter {
  private readonly decisions: Decisions;

  /** `undo` gives back what an admission was charged. */
  constructor(
    readonly state: LimitState,
    private readonly clock: Clock,
    private readonly undo: (decision: Decision) => void,
  ) {
    this.decisions = new Decisions(clock);
  }

  /**
   * Decides a request: at once if this process can, and otherwise by a promise, or not at all if the mode does not
   * ask the cluster. Throws if the request is malformed.
   */
  decide(checks: readonly Check[], mode: AcquireMode<true>): Decision | Promise<Decision>;
  decide(checks: readonly Check[], mode: AcquireMode<false>): Decision | undefined;
  decide(checks: readonly Check[], mode: AcquireMode): Decision | Promise<Decision> | undefined {
    const request = this.request(checks, mode);
    this.route(request);
    return request.decision ?? (mode.asksCluster ? request.promise() : undefined);
  }

  /** Throws if the request is malformed. */
  request(checks: readonly Check[], mode: AcquireMode): Request {
    return new Request(this, pendingChecks(this.state.rules, checks, mode), mode);
  }

  /** The decision on a request that has had its turn in a line. */
  served(request: Request, verdicts: readonly Verdict[]): Promise<Decision> {
    const decision = request.promise();
    this.answered(request, verdicts, 0, this.clock.now());
    return decision;
  }

  /**
   * What `decide` would give for one charge whose lease has the tokens, without building a request. If it gives
   * nothing, nothing has been counted, and the caller goes on to `decide`.
   */
  fromLease(rule: string, key: string, cost: number): Decision | undefined {
    return this.state.rules.get(rule)?.leases.admit(rule, key, cost, this.decisions);
  }

  /** As `fromLease`, for a call that names its tenant or priority. Neither matters while the key has enough for all. */
  fromLeaseFor(rule: string, key: string, cost: number, { tenant, priority }: Flow): Decision | undefined {
    const leases = this.state.rules.get(rule)?.leases;
    const lease = leases?.get(key);
    if (lease === undefined || lease.limited || this.state.contended.has(rule, key)) return undefined;
    if (!isName(tenant) || !isName(priority) || (priority && lease.limit.priorities?.has(priority) === false))
      return undefined;
    return leases!.admit(rule, key, cost, this.decisions);
  }

  /** The part of `fromLease` that is small enough for V8 to inline whole, for a cost of 1. */
  fromPrepaid(rule: string, key: string): Decision | undefined {
    return this.state.rules.get(rule)?.leases.prepaid.admit(rule, key, 1, this.decisions);
  }

  /** As `fromLease`, for a charge that an optimistic key's allowance covers. */
  fromAllowance(rule: string, key: string, cost: number): Decision | undefined {
    const { rules, optimistic, optimisticSync, down, closed } = this.state;
    const local = rules.get(rule);
    const limit = local?.rule.limitFor(key);
    if (!limit?.optimistic || down || closed || !(Number.isInteger(cost) && cost > 0)) return undefined;
    if (typeof key !== 'string' || key.length > MAX_KEY_LENGTH) return undefined;
    if (this.state.bans.locksOut(limit, key) || this.state.pauses.leftMs(rule, key) > 0) return undefined;
    const now = this.clock.now();
    const entry = optimistic.take(limit, key, cost, now);
    if (entry === undefined) return undefined;
    optimisticSync.add(entry, cost, now);
    const decision = this.decisions.of(step(limit, key, CHARGE, cost), optimistic.verdictOf(entry, now), true);
    local!.count(decision);
    return decision;
  }

  /** Whether waiting could ever help. Throws if the request is malformed. */
  canPass(checks: readonly Check[]): boolean {
    const parts = pendingChecks(this.state.rules, checks, CHARGING);
    return parts.every(({ step: s }) => s.cost <= s.limit.capacity || s.limit.shadow);
  }

  /** The store has answered the checks that were open. Theirs are the verdicts from `offset` on. */
  answered(request: Request, verdicts: readonly Verdict[], offset: number, startedAt: number): void {
    if (verdicts[offset] === UNKNOWN_RULE) {
      this.putBack(request.parts);
      request.reject(this.faultOf(request.parts));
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

  /** No node has answered, so `onFailure` decides the checks that are open. */
  unanswered(request: Request): void {
    const { parts } = request;
    const { bans, outage } = this.state;
    if (parts.some((part) => part.verdict === undefined && bans.locksOut(part.step.limit, part.step.key))) {
      for (const part of parts) {
        part.verdict ??= bans.verdictOn(part.step);
        if (part.verdict === undefined) part.step = peekAt(part.step);
      }
    }
    const verdicts = parts.some((part) => part.verdict === undefined) ? outage.decide(openSteps(parts)) : [];
    for (const part of parts) part.verdict ??= verdicts.shift();
    this.finish(request);
  }

  /** The node lacks a rule or a plan of this request. By now it has usually pushed the rules that show which. */
  private faultOf(parts: readonly PendingCheck[]): Error {
    for (const { limit, key } of parts.map((part) => part.step)) {
      const rule = this.state.rules.get(limit.rule)?.rule;
      const fault = rule ? limit.terms && rule.faultIn(key, limit.terms) : unknownRule(limit.rule);
      if (fault) return fault;
    }
    const { rule, terms } = parts[0]!.step.limit;
    return terms ? unknownRule(rule, 'rule, or terms of the rule') : unknownRule(rule);
  }

  /** Keeps what the store has said of a check. */
  private learn(part: PendingCheck, request: Request, passes: boolean, askedAt: number): void {
    const { local, step: s } = part;
    const v = part.verdict!;
    this.state.rememberLevel(s, v, askedAt);
    if (v.contended) this.state.contended.add(s.limit.rule, s.key, this.clock.now());
    part.lease?.hear(v.remaining);
    if (s.limit.optimistic) this.state.optimistic.hear(s, v, askedAt, this.clock.now());
    if (passes && v.fits) {
      part.lease?.countDirect(s.cost);
      if (local.refusals.size > 0 && s.operation === CHARGE) local.refusals.delete(s.key);
    } else if (this.isWorthRemembering(part, request)) {
      this.state.refusals.remember(local.refusals, s, v, askedAt);
    }
  }

  /** Fills in the check's verdict if this process has one. `fresh` is false when a call tries again. */
  private consult(part: PendingCheck, fresh: boolean, mode: AcquireMode): void {
    const { limit, key, cost, flow } = part.step;
    const lockedOut = this.state.bans.locksOut(limit, key);
    const leasable = limit.leased && cost <= limit.capacity && !lockedOut && !(flow && this.isShort(part));
    const lease = leasable ? part.local.leases.get(key) : undefined;
    part.lease = lease;
    if (lease) {
      part.askedAt = this.clock.now();
      if (fresh) lease.ask(cost);
      part.leased = lease.take(cost, part.askedAt);
      if (part.leased) part.verdict = leaseVerdict(lease, true, 0);
      else if (fresh && lease.standsInTheWay(cost, part.askedAt) && this.state.leases.end(lease)) return;
      else if (lease.limited && !lease.isTooLarge(cost))
        part.verdict = leaseVerdict(lease, false, lease.waitMs(cost, part.askedAt));
    } else if (leasable && fresh) {
      this.state.leases.countCall(part.local.leases, limit, key, cost);
    }
    part.verdict ??= this.state.refusals.recall(part.local.refusals, part.step, false);
    // A node is asked if it may be, since only the store knows how long this very cost must wait.
    if (lockedOut && !mode.asksCluster) part.verdict ??= this.state.bans.verdictOn(part.step);
  }

  /** Whether the key has less than its callers want, so that it matters whose a call is. */
  private isShort({ local, step: s }: PendingCheck): boolean {
    return this.state.contended.has(s.limit.rule, s.key) || local.leases.get(s.key)?.limited === true;
  }

  /** `startedAt` is set when the request comes back from waiting for a renewal. */
  private route(request: Request, startedAt?: number): void {
    if (this.state.pauses.any && this.markPaused(request)) {
      this.refuse(request, startedAt);
      return;
    }
    const { parts } = request;
    const fresh = startedAt === undefined;
    let open = 0;
    let awaitingRenewal: PendingCheck | undefined;
    for (const part of parts) {
      if (part.verdict === undefined && request.mode.operation === CHARGE) this.consult(part, fresh, request.mode);
      if (part.verdict === undefined) {
        open++;
        // A request waits for one renewal at most, or it could miss its deadline.
        if (fresh && part.lease && this.state.leases.refill(part.lease)) awaitingRenewal = part;
      } else if (refuses(part.step, part.verdict)) {
        this.refuse(request, startedAt);
        return;
      }
    }
    if (open === 0) {
      this.finish(request);
    } else if (this.state.down) {
      this.unanswered(request);
    } else if (request.mode.operation === CHARGE && this.admitOptimistically(parts)) {
      this.finish(request);
    } else if (request.mode.asksCluster) {
      if (awaitingRenewal) this.routeAfterRenewal(request, awaitingRenewal);
      else this.askStore(request, startedAt);
    }
  }

  /** True if a pause refuses the request. A node is still asked if it may be, since the usage may outlast the pause. */
  private markPaused({ parts, mode }: Request): boolean {
    for (const part of parts) {
      const { limit, key } = part.step;
      part.paused ||= this.state.pauses.leftMs(limit.rule, key) > 0;
      if (!part.paused || (mode.asksCluster && !limit.shadow)) continue;
      part.verdict ??=
        this.state.refusals.recall(part.local.refusals, part.step, false) ??
        verdict(true, limit.capacity, 0, 0, 0, false);
    }
    return parts.some(({ paused, step: s }) => paused && !s.limit.shadow);
  }

  /** A call that has waited its turn in a leaky bucket does not go ahead if its key has been paused meanwhile. */
  private afterTurn(request: Request, admission: Decision): Decision {
    if (!this.state.pauses.any || !this.markPaused(request)) return admission;
    this.undo(admission);
    for (const part of request.parts) part.leased = false;
    return this.conclude(request.parts, { ...request.mode, counted: false });
  }

  /** Admits all of the open checks or none: a request that needs the store for one check takes the others along. */
  private admitOptimistically(parts: readonly PendingCheck[]): boolean {
    for (const { verdict, step: s } of parts) {
      if (verdict === undefined && (!s.limit.optimistic || this.state.bans.locksOut(s.limit, s.key))) return false;
    }
    const { optimistic, optimisticSync } = this.state;
    const now = this.clock.now();
    let fits = true;
    for (const part of parts) {
      if (part.verdict !== undefined) continue;
      part.optimistic = optimistic.take(part.step.limit, part.step.key, part.step.cost, now);
      fits &&= part.optimistic !== undefined;
    }
    for (const part of parts) {
      const entry = part.optimistic;
      if (entry === undefined) continue;
      part.optimistic = undefined;
      if (fits) {
        part.verdict = optimistic.verdictOf(entry, now);
        optimisticSync.add(entry, part.step.cost, now);
      } else {
        entry.unconfirmed -= part.step.cost;
      }
    }
    return fits;
  }

  private askStore(request: Request, startedAt: number | undefined): void {
    const steps = openSteps(request.parts);
    for (const { limit, key } of steps) if (limit.optimistic) this.state.optimisticSync.sendFor(limit.rule, key);
    this.state.batcher.add(steps, request, startedAt);
  }

  /** One check is known to refuse. Another may refuse for longer, so the retry time needs a verdict on each. */
  private refuse(request: Request, startedAt: number | undefined): void {
    let open = 0;
    for (const part of request.parts) {
      const { local, step: s } = part;
      part.verdict ??=
        this.state.refusals.recall(local.refusals, s, false) ?? this.state.refusals.recall(local.refusals, s, true);
      const lease = part.verdict === undefined ? local.leases.get(s.key) : undefined;
      if (lease && lease.held >= s.cost) part.verdict = leaseVerdict(lease, true, 0);
      if (part.verdict !== undefined) continue;
      part.step = peekAt(s);
      open++;
    }
    if (open === 0) this.finish(request);
    else if (this.state.down) this.unanswered(request);
    else if (request.mode.asksCluster) this.askStore(request, startedAt);
  }

  /** The store could refuse for want of the very tokens that are on their way here. */
  private routeAfterRenewal(request: Request, { lease, askedAt }: PendingCheck): void {
    this.state.leases.afterRenewal(lease!, () => this.route(request, askedAt));
  }

  private finish(request: Request): void {
    const { parts, mode } = request;
    const decision = this.conclude(parts, mode);
    let delayMs = 0;
    if (decision.allowed && mode.operation === CHARGE) {
      for (const part of parts) if (!part.step.limit.shadow) delayMs = Math.max(delayMs, part.verdict!.waitMs);
    }
    if (!decision.allowed && mode.operation === CHARGE) this.noteRetryTimes(parts);
    if (delayMs > 0) this.clock.after(Math.ceil(delayMs), () => request.resolve(this.afterTurn(request, decision)));
    else request.resolve(decision);
  }

  private conclude(parts: readonly PendingCheck[], { operation, counted }: AcquireMode): Decision {
    for (const part of parts) {
      if (!part.paused) continue;
      const { limit, key } = part.step;
      part.verdict = pausedVerdict(limit, part.verdict!, this.state.pauses.leftMs(limit.rule, key));
    }
    if (parts.length === 1) {
      const part = parts[0]!;
      const decision = this.decisions.of(part.step, part.verdict!, operation === CHARGE);
      if (part.leased) part.local.leased++;
      if (counted) part.local.count(decision);
      return decision;
    }
    const passes = !parts.some((part) => refuses(part.step, part.verdict!));
    if (!passes) this.putBack(parts);
    else for (const part of parts) if (part.leased) part.local.leased++;
    const decision = combine(
      parts.map((part) => this.decisions.of(part.step, part.verdict!, passes && operation === CHARGE)),
    );
    if (counted) this.state.rules.count(decision);
    return decision;
  }

  private noteRetryTimes(parts: readonly PendingCheck[]): void {
    for (const { local, step: s, verdict: v } of parts) {
      const lease = v!.fits ? undefined : local.leases.get(s.key);
      if (lease) lease.retryAt = this.clock.now() + v!.waitMs;
    }
  }

  private putBack(parts: readonly PendingCheck[]): void {
    for (const { leased, lease, step: s, askedAt, verdict: v } of parts) {
      if (!leased || lease!.putBack(s.cost, askedAt, v!.degraded, v!.at)) continue;
      const { rule } = s.limit;
      this.state.settling.add({ rule, key: s.key, charged: s.cost, chargedAt: v!.at, cost: 0, id: '', renew: false });
    }
  }

  /** A refusal is worth remembering unless it was a peek, the rule has changed, or the request named the key twice. */
  private isWorthRemembering({ local, step: s }: PendingCheck, { parts, mode }: Request): boolean {
    return (
      mode.operation === CHARGE &&
      local.rule.limitFor(s.key, s.limit.terms) === s.limit &&
      parts.every((other) => other.step === s || other.local !== local || other.step.key !== s.key)
    );
  }
}
