import type { StateName } from '../core/breakers/state.js';
import { quote, WeirError } from '../core/error.js';
import { checkFunction, checkOptionNames, invalid } from '../core/input.js';
import { TERM_NAMES } from '../core/limits/call-terms.js';
import type { Decision } from '../core/limits/decision.js';
import { FLOW_NAMES, type Flow } from '../core/limits/flow.js';
import type { OnFailure } from '../core/limits/limit.js';
import type { ChangedKeys } from '../core/rules/override-table.js';
import type { Rules } from '../core/rules/rules.js';
import type { SyncResponse } from '../proto/gen/weir/v1/limiter.js';
import { type Clock, systemClock } from '../runtime/clock.js';
import { neverInlined } from '../runtime/never-inlined.js';
import type { AcquireOptions, AdmitOptions, CostOption, Weir } from './api.js';
import { Breakers } from './breakers/breakers.js';
import type { Transition } from './breakers/local-breaker.js';
import type { Upstream } from './connection/upstream.js';
import { Bans } from './gateway/bans.js';
import { Gate } from './gateway/gate.js';
import type { GateAnswer, GateOptions, GateRequest } from './gateway/types.js';
import {
  type AcquireMode,
  CHARGING,
  type Check,
  checkFieldNames,
  LOCAL_ONLY,
  PEEKING,
  withFlow,
} from './limits/check.js';
import { LimitState } from './limits/limit-state.js';
import { Limiter } from './limits/limiter.js';
import { type Permit, Permits } from './limits/permits.js';
import { requestReset } from './limits/reset.js';
import { Settlements } from './limits/settlements.js';
import { Tickets } from './limits/tickets.js';
import { WaitQueues } from './limits/wait-queues.js';
import type { WaitOptions } from './limits/waiter.js';
import { Call } from './protect/call.js';
import { Dependencies } from './protect/dependencies.js';
import { type CallContext, checkOptions, type ProtectOptions } from './protect/options.js';
import { shortcut } from './protect/shortcut.js';
import { PushedRules } from './pushed-rules.js';
import { type Admission, SystemGuard } from './shedding/guard.js';
import type { Refusal } from './telemetry/refusal.js';
import { isTracing, traceDecision, traceGate, traceProtect, traceRefusal } from './telemetry/tracing.js';

const NO_OPTIONS = {};
const COST_OPTIONS: readonly string[] = ['cost', ...TERM_NAMES, ...FLOW_NAMES];
const WAIT_OPTIONS: readonly string[] = ['maxWaitMs', 'signal'];
const ALL_OPTIONS: readonly string[] = [...WAIT_OPTIONS, ...FLOW_NAMES];
const ADMIT_OPTIONS: readonly string[] = ['priority', 'request', 'policy'];
const ACQUIRE_OPTIONS: readonly string[] = [...COST_OPTIONS, ...WAIT_OPTIONS];

/** True for `{ cost }` and `{}`, which the fast path takes with no further look. */
function isOnlyCost(options: unknown): boolean {
  if (typeof options !== 'object' || Array.isArray(options)) return false;
  for (const name in options) if (name !== 'cost') return false;
  return true;
}

function isCostAndFlow(options: AcquireOptions): boolean {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) return false;
  for (const name in options) if (name !== 'tenant' && name !== 'priority' && name !== 'cost') return false;
  return true;
}

function checkOf(rule: string, key: string, options: CostOption | undefined): Check {
  const { cost, plan, limit, anchor, tenant, priority }: CostOption = options ?? NO_OPTIONS;
  return { rule, key, cost, plan, limit, anchor, tenant, priority };
}

/** `Weir` over any upstream. Whoever connects it gives `follow` what the cluster pushes. */
export class Client implements Weir {
  private readonly limits: LimitState;
  private readonly limiter: Limiter;
  private readonly settlements: Settlements;
  private readonly tickets: Tickets;
  private readonly queues: WaitQueues;
  private readonly permits: Permits;
  readonly breakers: Breakers;
  readonly bans: Bans;
  private readonly gateway: Gate;
  private readonly dependencies: Dependencies;
  private readonly system: SystemGuard;
  private readonly pushedRules = new PushedRules(warnOfPolicy);
  private closing: Promise<void> | undefined;

  constructor(
    private readonly upstream: Upstream,
    beforeContact: OnFailure | undefined,
    private readonly disconnect: () => void | Promise<void>,
    readonly clock: Clock = systemClock,
  ) {
    this.limits = new LimitState(upstream, beforeContact, clock);
    this.limiter = new Limiter(this.limits, clock, (decision) => this.undo(decision));
    const refunded = this.refunded.bind(this);
    this.settlements = new Settlements(this.limits, refunded, clock);
    this.permits = new Permits(upstream, this.limits, refunded, clock);
    this.tickets = new Tickets(upstream, this.limits.settling, clock);
    this.queues = new WaitQueues(this.limiter, this.tickets, this.settlements, clock);
    this.dependencies = new Dependencies(beforeContact, clock);
    this.breakers = new Breakers(upstream, clock);
    this.bans = new Bans(upstream, this.limits.bans, clock);
    const refused = this.refused.bind(this);
    this.gateway = new Gate(this.limiter, this.settlements, this.permits, this.bans, refused, beforeContact, clock);
    this.system = new SystemGuard(clock);
  }

  get closed(): boolean {
    return this.closing !== undefined;
  }

  /** Applies what a node pushes. All of the cluster's state reaches a client here. */
  follow({
    fleet,
    rules,
    ruleChanges,
    breakers = [],
    bans = [],
    pauses = [],
    complete = false,
    resetKey,
    turns,
  }: Partial<SyncResponse>): void {
    if (fleet) {
      this.limits.outage.fleet = fleet;
      this.limits.optimistic.processes = fleet.processes;
    }
    const changed = this.pushedRules.follow({ rules, ruleChanges });
    if (changed) this.setRules(changed.rules, true, changed.only);
    this.breakers.follow(breakers, complete);
    this.limits.followBans(bans, complete);
    this.bans.follow(bans);
    for (const { rule, key, leftMs } of bans) if (leftMs === 0) this.refunded(rule, key);
    for (const { rule, key } of this.limits.followPauses(pauses, complete)) this.refunded(rule, key);
    if (resetKey) this.forget(resetKey.rule, resetKey.key);
    this.tickets.follow(turns);
  }

  /** `final` is false for rules that stand in until the first contact. */
  setRules(rules: Rules, final: boolean = true, only?: ChangedKeys): void {
    this.limits.setRules(rules, final, only);
    this.breakers.setRules(rules);
    this.gateway.setRules(rules, final);
    this.system.change(rules.document.system);
    this.dependencies.setRules(rules, final);
  }

  acquire(rule: string, key: string = '', options?: AcquireOptions): Promise<Decision> {
    const cost = options?.cost ?? 1;
    if (options === undefined || isOnlyCost(options)) {
      const leased = this.limiter.fromLease(rule, key, cost) ?? this.limiter.fromAllowance(rule, key, cost);
      // Reading a field shows V8 the decision's shape, so that the promise need not look for a `then` on it.
      if (leased?.allowed) return Promise.resolve(leased);
    } else if (isCostAndFlow(options)) {
      const leased = this.limiter.fromLeaseFor(rule, key, cost, options);
      if (leased?.allowed) return Promise.resolve(leased);
    }
    return this.ask([checkOf(rule, key, options)], options, ACQUIRE_OPTIONS, CHARGING);
  }

  acquireAll(checks: readonly Check[], options?: WaitOptions & Flow): Promise<Decision> {
    return this.askAll(checks, options, CHARGING);
  }

  permit(rule: string, key: string = '', options?: AcquireOptions): Promise<Permit> {
    return this.permits.take(rule, key, () => this.acquire(rule, key, options));
  }

  tryLocal(rule: string, key: string = '', options?: CostOption): Decision | undefined {
    const prepaid = options === undefined && !this.closing ? this.limiter.fromPrepaid(rule, key) : undefined;
    return prepaid ?? this.decideLocally(rule, key, options);
  }

  peek(rule: string, key: string = '', options?: CostOption): Promise<Decision> {
    return this.ask([checkOf(rule, key, options)], options, COST_OPTIONS, PEEKING);
  }

  peekAll(checks: readonly Check[]): Promise<Decision> {
    return this.askAll(checks, undefined, PEEKING);
  }

  settle(decision: Decision, cost: number): Promise<boolean> {
    return this.closing ? Promise.reject(closed()) : this.settlements.settle(decision, cost);
  }

  async reset(rule: string, key: string = ''): Promise<boolean> {
    if (this.closing) throw closed();
    const wasPaused = this.limits.pauses.leftMs(rule, key) > 0;
    const confirmed = await requestReset(this.limits, this.upstream, rule, key);
    if (!confirmed) return false;
    // The node's pushes may come after its answer.
    const limit = this.limits.limitFor(rule, key);
    if (limit && this.limits.bans.locksOut(limit, key)) this.follow({ bans: [{ rule, key, leftMs: 0 }] });
    if (wasPaused) this.follow({ pauses: [{ rule, key, leftMs: 0 }] });
    this.forget(rule, key);
    return true;
  }

  async pause(rule: string, key: string, ms: number): Promise<boolean> {
    if (this.closing) throw closed();
    return this.limits.pause(rule, key, ms);
  }

  protect<T, F = never>(
    name: string,
    fn: (context: CallContext) => T | PromiseLike<T>,
    options?: ProtectOptions<T, F>,
  ): Promise<T | F> {
    try {
      if (this.closing) throw closed();
      checkFunction(fn, 'the call to protect');
      if (options !== undefined) checkOptions(options);
      const dependency = this.dependencies.get(name);
      const given: ProtectOptions<T, F> = options ?? NO_OPTIONS;
      if (isTracing()) return traceProtect(name, new Call(this, dependency, fn, given));
      return shortcut(this, dependency, fn, given) ?? new Call(this, dependency, fn, given).start();
    } catch (error) {
      return Promise.reject(error);
    }
  }

  gate(request: GateRequest, options?: GateOptions): GateAnswer | Promise<GateAnswer> {
    try {
      if (this.closing) throw closed();
      const answer = this.gateway.decide(request, options ?? NO_OPTIONS);
      return isTracing() ? traceGate(answer, this) : answer;
    } catch (error) {
      return Promise.reject(error);
    }
  }

  admit(options?: AdmitOptions): Admission {
    if (this.closing) throw closed();
    const admission = this.system.admit(options == null ? undefined : this.priorityIn(options));
    if (!admission.allowed) this.refused({ ...admission, rule: 'system', key: '' });
    return admission;
  }

  breakerState(name: string, key: string = ''): StateName {
    if (this.dependencies.get(name).standIn === 'deny') return 'open';
    return this.breakers.get(name, key).state.name;
  }

  onTransition(listener: (transition: Transition) => void): () => void {
    if (typeof listener !== 'function') throw invalid('the listener must be a function');
    return this.breakers.listen(listener);
  }

  /** Whether a leaky bucket may delay the answer to these checks. */
  paces(checks: readonly Check[]): boolean {
    return checks.some(({ rule, key }) => this.limits.paces(rule, key));
  }

  /** The same for `gate`. */
  get policiesPace(): boolean {
    return this.gateway.paces;
  }

  /** As `acquireAll`, for a caller who is gone after `withinMs`. */
  acquireWithin(withinMs: number, checks: readonly Check[], options: WaitOptions): Promise<Decision> {
    return this.closing ? Promise.reject(closed()) : this.queues.acquire(checks, options, withinMs);
  }

  /** Gives back what an admission was charged, since its call will not be made. */
  undo(decision: Decision): void {
    this.settlements.undo(decision);
  }

  /** Takes a decision out of the statistics' total, since another decision stands for its request. */
  discount(decision: Decision): void {
    this.limits.rules.discount(decision);
  }

  /** A call has been turned away with no decision of a limit. */
  refused(refusal: Refusal): void {
    traceRefusal(refusal);
  }

  /** Resolves once the store has what this process admitted on an optimistic key. */
  confirm(rule: string, key: string): Promise<void> {
    return this.limits.optimisticSync.confirm(rule, key);
  }

  /** Tokens have come back to a key. */
  refunded(rule: string, key: string): void {
    this.limits.forgetRefusal(rule, key);
    this.queues.wake(rule, key);
  }

  close(): Promise<void> {
    this.system.rest();
    this.closing ??= Promise.all([
      this.queues.close(),
      this.limits.close(),
      this.permits.close(),
      this.breakers.close(),
      this.bans.flush(),
    ]).then(this.disconnect);
    return this.closing;
  }

  private readonly decideLocally = neverInlined((rule: string, key: string, options: CostOption | undefined) => {
    if (this.closing) throw closed();
    if (options === undefined || isOnlyCost(options)) {
      const leased = this.limiter.fromLease(rule, key, options?.cost ?? 1);
      if (leased) return leased;
    } else checkOptionNames(options, COST_OPTIONS);
    const decision = this.limiter.decide([checkOf(rule, key, options)], LOCAL_ONLY);
    if (decision) traceRefusal(decision);
    return decision;
  });

  private priorityIn(options: AdmitOptions): string | undefined {
    checkOptionNames(options, ADMIT_OPTIONS);
    const { request, policy, priority } = options;
    const { names } = this.system.order;
    if (priority || !request || names.length === 0) return priority;
    return request.priority || this.gateway.priorityOf(request, policy, names);
  }

  private forget(rule: string, key: string): void {
    this.limits.forgetUsage(rule, key);
    this.refunded(rule, key);
  }

  /** For checks that the caller wrote, where a field may be misspelt. */
  private askAll(
    checks: readonly Check[],
    options: (WaitOptions & Flow) | undefined,
    mode: AcquireMode<true>,
  ): Promise<Decision> {
    try {
      if (!this.closing && Array.isArray(checks)) checkFieldNames(checks);
    } catch (error) {
      return Promise.reject(error);
    }
    return this.ask(withFlow(checks, options), options, ALL_OPTIONS, mode);
  }

  /** `names` are the options that the caller's method has. */
  private ask(
    checks: readonly Check[],
    options: AcquireOptions | undefined,
    names: readonly string[],
    mode: AcquireMode<true>,
  ): Promise<Decision> {
    try {
      if (this.closing) throw closed();
      checkOptionNames(options, names);
      const waits = options?.maxWaitMs !== undefined || options?.signal !== undefined;
      const decision =
        waits || (mode === CHARGING && this.limits.isPacedInLine(checks))
          ? this.queues.acquire(checks, options ?? NO_OPTIONS)
          : Promise.resolve(this.limiter.decide(checks, mode));
      return mode === CHARGING && isTracing() ? traceDecision(decision, Boolean(options?.maxWaitMs), this) : decision;
    } catch (error) {
      return Promise.reject(error);
    }
  }
}

function closed(): WeirError {
  return new WeirError('closed', 'this client is closed');
}

function warnOfPolicy(name: string): void {
  const text = `the policy ${quote(name)} needs a newer Weir SDK; this one leaves out the parts that it cannot read`;
  process.emitWarning(text, 'WeirWarning');
}
