import { quote } from '../../core/error.js';
import { checkOptionNames, invalid, MAX_CHECKS, MAX_KEY_LENGTH } from '../../core/input.js';
import { combine, type Decision } from '../../core/limits/decision.js';
import type { Flow } from '../../core/limits/flow.js';
import type { OnFailure } from '../../core/limits/limit.js';
import { missingRule } from '../../core/rules/missing.js';
import type { Rules, RulesDocument } from '../../core/rules/rules.js';
import type { Clock } from '../../runtime/clock.js';
import { type AcquireMode, CHARGING, type Check, checkFieldNames, withFlow } from '../limits/check.js';
import type { Limiter } from '../limits/limiter.js';
import type { Permits } from '../limits/permits.js';
import type { Settlements } from '../limits/settlements.js';
import type { Refusal } from '../telemetry/refusal.js';
import { admit, isTighter, refuse, TOO_MANY, UNAVAILABLE, UNLIMITED } from './answer.js';
import type { Bans } from './bans.js';
import { digest } from './keys.js';
import { type Blocked, lower, Policy, type PolicyCheck } from './policy.js';
import { RequestView } from './request-view.js';
import type { GateAnswer, GateOptions, GateRequest, HeaderStyle } from './types.js';

const STYLES: readonly HeaderStyle[] = ['ietf', 'legacy', 'both', 'none'];
const OPTIONS: readonly (keyof GateOptions)[] = ['policy', 'headers', 'checks'];
const RETRY_BEFORE_CONTACT_MS = 1000;
const UNCOUNTED: AcquireMode<true> = { ...CHARGING, counted: false };

const isLong = (text: string | null | undefined): boolean => typeof text === 'string' && text.length > MAX_KEY_LENGTH;
const hasLongText = (check: Check): boolean => isLong(check?.key) || isLong(check?.tenant);
const short = <T extends string | undefined>(text: T): T | string => (isLong(text) ? digest(text!) : text);

/** A key or tenant often comes from a header, and the caller must not be able to turn its length into an error. */
function shortened(checks: readonly Check[]): readonly Check[] {
  if (!Array.isArray(checks)) throw invalid(`checks must be a list, not ${quote(checks)}`);
  checkFieldNames(checks);
  return checks.some(hasLongText)
    ? checks.map((each) => (hasLongText(each) ? { ...each, key: short(each.key), tenant: short(each.tenant) } : each))
    : checks;
}

/** Undefined if the application says neither. An empty tenant is its word that the request has none. */
function flowOf(request: GateRequest | undefined): Flow | undefined {
  const tenant = request?.tenant ?? undefined;
  const priority = request?.priority || undefined;
  return tenant === undefined && priority === undefined ? undefined : { tenant: short(tenant), priority };
}

/** The one HTTP decision, behind all middleware and the forward-auth endpoint. */
export class Gate {
  private byName = new Map<string, Policy>();
  private document: RulesDocument = {};
  private all: readonly Policy[] = [];
  /** Without such a rule, no admission need be searched for permits. */
  private hasConcurrency = false;
  /** Some policy names a leaky bucket, which may delay an answer. */
  paces = false;

  /** Until the cluster's rules arrive, `beforeContact` answers for the policies that are not known. */
  constructor(
    private readonly limiter: Limiter,
    private readonly settlements: Settlements,
    private readonly permits: Permits,
    private readonly bans: Bans,
    private readonly onRefusal: (refusal: Refusal) => void,
    private beforeContact: OnFailure | undefined,
    private readonly clock: Clock,
  ) {}

  setRules({ document, limits }: Rules, final: boolean): void {
    this.hasConcurrency = [...limits.values()].some(({ base }) => base.concurrent);
    const used = Object.values(document.policies ?? {}).flatMap((policy) => policy.limits ?? []);
    this.paces = used.some(({ rule }) => limits.get(rule)?.base.traits.paces);
    if (final) this.beforeContact = undefined;
    this.document = document;
    const prioritiesOf = (rule: string, key: string): string[] => [
      ...(this.limiter.state.limitFor(rule, key)?.priorities?.keys() ?? []),
    ];
    this.byName = new Map(
      Object.entries(document.policies ?? {}).map(([name, spec]) => [name, new Policy(name, spec, prioritiesOf)]),
    );
    this.all = [...this.byName.values()];
  }

  decide(request: GateRequest, options: GateOptions): GateAnswer | Promise<GateAnswer> {
    checkOptionNames(options, OPTIONS);
    const { policy: names, headers: style = 'ietf' } = options;
    if (!STYLES.includes(style)) throw invalid(`headers must be one of ${STYLES.join(', ')}, not ${quote(style)}`);
    if (options.checks !== undefined) {
      if (names !== undefined) throw invalid('give either policy or checks, not both');
      return this.check(request, withFlow(shortened(options.checks), flowOf(request)), style);
    }
    const policies = this.named(names);
    if (this.beforeContact === 'deny' && (policies.length === 0 || policies.includes(undefined))) {
      const retryAfterMs = RETRY_BEFORE_CONTACT_MS;
      this.onRefusal({ allowed: false, rule: String(names ?? ''), key: '', reason: 'unavailable', retryAfterMs });
      return refuse(UNAVAILABLE, retryAfterMs);
    }
    const view = new RequestView(request);
    const checks: PolicyCheck[] = [];
    for (const policy of policies) {
      const blocked = policy?.collect(view, checks, this.bans);
      if (blocked) return this.turnAway(request, blocked);
    }
    const flow = checks.length > 0 ? flowOf(request) : undefined;
    if (flow) {
      for (const check of checks) {
        check.tenant = flow.tenant ?? check.tenant;
        check.priority = flow.priority ?? check.priority;
      }
    }
    if (checks.length <= MAX_CHECKS) return this.check(request, checks, style);
    return this.decideInGroups(checks).then((decision) => {
      this.limiter.state.rules.count(decision);
      return this.conclude(request, decision, checks, style);
    });
  }

  /** The priority that the policies give a request, among `order`, which has the highest first. Charges nothing. */
  priorityOf(request: GateRequest, names: GateOptions['policy'], order: readonly string[]): string | undefined {
    const view = new RequestView(request);
    let priority: string | undefined;
    for (const policy of this.named(names)) priority = lower(priority, policy?.priorityOf(view, order), order);
    return priority;
  }

  private turnAway(request: GateRequest, { refusal, wording }: Blocked): GateAnswer {
    request.onListed?.(refusal.reason === 'banned' ? 'banned' : 'denied', refusal.rule, refusal.key);
    this.limiter.state.rules.countBlocked(refusal.rule, refusal.key);
    this.onRefusal(refusal);
    return refuse(wording, refusal.retryAfterMs);
  }

  private named(names: GateOptions['policy']): readonly (Policy | undefined)[] {
    if (names === undefined) return this.all;
    return (typeof names === 'string' ? [names] : names).map((name) => {
      const policy = this.byName.get(name);
      if (policy === undefined && this.beforeContact === undefined) throw missingRule(this.document, name, 'policy');
      return policy;
    });
  }

  private check(
    request: GateRequest,
    checks: readonly PolicyCheck[],
    style: HeaderStyle,
  ): GateAnswer | Promise<GateAnswer> {
    if (checks.length === 0) return UNLIMITED;
    const only = checks.length === 1 ? checks[0] : undefined;
    const decision = (only && this.atOnce(only)) ?? this.limiter.decide(checks, CHARGING);
    if (decision instanceof Promise) return decision.then((made) => this.conclude(request, made, checks, style));
    return this.conclude(request, decision, checks, style);
  }

  private conclude(
    request: GateRequest,
    decision: Decision,
    checks: readonly PolicyCheck[],
    style: HeaderStyle,
  ): GateAnswer {
    if (decision.allowed) request?.onCharged?.(this.refundOf(decision));
    return this.answer(request, decision, checks, style);
  }

  /** Permits are left out: they come back when they are released. */
  private refundOf(decision: Decision): () => void {
    const charged = (decision.checks ?? [decision]).filter(
      ({ rule, key }) => !this.limiter.state.limitFor(rule, key)?.concurrent,
    );
    return () => {
      for (const check of charged.splice(0)) this.settlements.undo(check);
    };
  }

  private atOnce({ rule, key, cost = 1, plan, limit, anchor, tenant, priority }: Check): Decision | undefined {
    if (plan != null || limit != null || anchor != null || tenant || priority) return undefined;
    return this.limiter.fromLease(rule, key, cost) ?? this.limiter.fromAllowance(rule, key, cost);
  }

  /** Policies that overlap can give more checks than the store takes at once. A refusal refunds the groups before it. */
  private async decideInGroups(checks: readonly Check[]): Promise<Decision> {
    const charged: Decision[] = [];
    let admitted = false;
    try {
      for (let from = 0; from < checks.length; from += MAX_CHECKS) {
        const decision = await this.limiter.decide(checks.slice(from, from + MAX_CHECKS), UNCOUNTED);
        if (!decision.allowed) return decision;
        charged.push(...(decision.checks ?? [decision]));
      }
      admitted = true;
      return combine(charged);
    } finally {
      if (!admitted) for (const check of charged) this.settlements.undo(check);
    }
  }

  private answer(
    request: GateRequest,
    decision: Decision,
    checks: readonly PolicyCheck[],
    style: HeaderStyle,
  ): GateAnswer {
    const told = decision.allowed && decision.checks ? this.tightest(decision.checks) : decision;
    const limit = told && this.limiter.state.limitFor(told.rule, told.key, told.terms);
    if (decision.reason === 'unavailable') return refuse(UNAVAILABLE, decision.retryAfterMs, decision);
    const madeAt = style === 'ietf' ? 0 : this.clock.wallNow();
    // The headers state the rule's quota, which is a guess if the rule is not understood.
    const quota =
      told && limit?.understood && !limit.shadow && style !== 'none'
        ? { check: told, limit, style, madeAt }
        : undefined;
    if (decision.allowed) {
      if (this.hasConcurrency && request?.onEnd) this.holdPermits(request, decision);
      return admit(decision, quota);
    }
    const checkOf = ({ rule, key }: Decision): PolicyCheck | undefined =>
      checks.find((check) => check.rule === rule && check.key === key);
    for (const each of decision.checks ?? [decision]) {
      if (!each.allowed && each.reason !== 'paused' && checkOf(each)?.bannable) this.bans.strike(each.rule, each.key);
    }
    const { status, message } = checkOf(decision)?.wording ?? TOO_MANY;
    const ofLockout = decision.reason === 'over-limit' ? limit?.lockout?.message : undefined;
    return refuse({ status, message: ofLockout ?? message }, decision.retryAfterMs, decision, quota);
  }

  private holdPermits(request: GateRequest, decision: Decision): void {
    const release = this.permits.holdAll(decision.checks ?? [decision]);
    try {
      if (release) request.onEnd!(release);
    } catch (error) {
      release!();
      throw error;
    }
  }

  /** Callers are not told of a shadow rule, since they would slow down for it. */
  private tightest(checks: readonly Decision[]): Decision | undefined {
    let least: Decision | undefined;
    for (const check of checks) {
      if (least && !isTighter(check, least)) continue;
      if (!this.limiter.state.limitFor(check.rule, check.key, check.terms)?.shadow) least = check;
    }
    return least;
  }
}
