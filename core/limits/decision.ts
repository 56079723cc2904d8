import type { CallTerms } from './call-terms.js';
import type { Flow } from './flow.js';
import { crossedBy } from './marks.js';
import { type Step, usedOf, type Verdict } from './step.js';

export type Reason =
  | 'allowed'
  /** Refused for now; see `retryAfterMs`. */
  | 'over-limit'
  /** The key is paused for the whole fleet; see `retryAfterMs`. */
  | 'paused'
  /** The cost is more than the rule could ever admit at once. */
  | 'exceeds-capacity'
  /** Allowed, but a shadow rule would have refused. */
  | 'shadow'
  /** Refused because no node answered and the rule says `onFailure: deny`. */
  | 'unavailable';

export interface Decision {
  readonly allowed: boolean;
  /** Of several checks: the one that refused, or else the enforced one with the least remaining. */
  readonly rule: string;
  readonly key: string;
  readonly reason: Reason;
  /** The key's, on its plan. */
  readonly limit: number;
  /** With this call, if it was admitted. Like `remaining`, an estimate on a leased or optimistic key. */
  readonly used: number;
  readonly remaining: number;
  /** 0 if allowed; undefined if the request can never pass. */
  readonly retryAfterMs: number | undefined;
  /** Until the key is back to its full allowance. */
  readonly resetMs: number;
  /** Made without the store. */
  readonly degraded: boolean;
  readonly cost: number;
  /** When the store charged this check, on its own clock; 0 if it did not. A degraded permit has its time too. */
  readonly chargedAt: number;
  /** Tells it from others with the same key and time, so that a copy of it cannot be settled again. */
  readonly id: number;
  /** Only if it is degraded: when it was made, in Unix ms. It stands in for `chargedAt` in a settlement. */
  readonly decidedAt?: number;
  /** Only on the one decision in a period that passes these marks of `notifyAt`, such as `80%`. */
  readonly crossed?: readonly string[];
  /** Only if the call brought a plan, a limit or an anchor. */
  readonly terms?: CallTerms;
  /** Only if the call named a tenant or a priority, and its share may have to be corrected by a settlement. */
  readonly flow?: Flow;
  /** Of several checks: each one's own result. */
  readonly checks?: readonly Decision[];
}

type Writable = { -readonly [Field in keyof Decision]: Decision[Field] };

/** A permit may come back at any moment, so its expiry says little about when to ask again. */
const PERMIT_RETRY_MS = 25;

/** The decisions of shadow rules. One that fits looks like any other. */
const ofShadowRules = new WeakSet<Decision>();

function retryAfter({ limit }: Step, { waitMs }: Verdict, reason: Reason): number | undefined {
  if (waitMs === Number.POSITIVE_INFINITY) return undefined;
  return limit.concurrent && reason === 'over-limit' ? PERMIT_RETRY_MS : Math.max(1, Math.ceil(waitMs));
}

function reasonFor({ limit }: Step, v: Verdict): Reason {
  if (v.fits) return 'allowed';
  if (limit.shadow) return 'shadow';
  if (v.waitMs === Number.POSITIVE_INFINITY) return 'exceeds-capacity';
  if (v.paused) return 'paused';
  return v.degraded && v.at === 0 && limit.onFailure === 'deny' ? 'unavailable' : 'over-limit';
}

/** Decisions are built here, so that V8 sees a single shape on the hot path. */
function build(
  rule: string,
  key: string,
  reason: Reason,
  limit: number,
  used: number,
  remaining: number,
  retryAfterMs: number | undefined,
  resetMs: number,
  degraded: boolean,
  cost: number,
  chargedAt: number,
  id: number,
): Decision {
  const allowed = reason === 'allowed' || reason === 'shadow';
  return {
    allowed,
    rule,
    key,
    reason,
    limit,
    used,
    remaining,
    retryAfterMs,
    resetMs: Math.ceil(resetMs),
    degraded,
    cost,
    chargedAt,
    id,
  };
}

// Once a field that has held only numbers gets a fraction, V8 allocates that field's number separately in every object
// of the shape. Building one decision with no numbers first makes the fields general, and small integers stay inline.
Object.assign(
  build('', '', 'allowed', undefined!, undefined!, undefined!, undefined, 0, false, undefined!, undefined!, 0),
  {
    resetMs: undefined,
  },
);

/** One check's result. `charged` says that its request passed and was no peek. */
export function decisionOf(s: Step, v: Verdict, charged: boolean, id: number = 0): Decision {
  const reason = reasonFor(s, v);
  const retryAfterMs = v.fits || s.limit.shadow ? 0 : retryAfter(s, v, reason);
  const chargedAt = charged && v.fits && (!v.degraded || s.limit.concurrent) ? v.at : 0;
  const decision = build(
    s.limit.rule,
    s.key,
    reason,
    s.limit.limit,
    Math.max(0, usedOf(s.limit, v)),
    v.remaining,
    retryAfterMs,
    v.resetMs,
    v.degraded,
    s.cost,
    chargedAt,
    id,
  );
  if (s.limit.shadow) ofShadowRules.add(decision);
  if (s.limit.terms) (decision as Writable).terms = s.limit.terms;
  if (s.flow) (decision as Writable).flow = s.flow;
  const crossed = crossedBy(s, v);
  if (crossed) (decision as Writable).crossed = crossed;
  return decision;
}

/** Keeps an id a small integer, which V8 stores without an allocation. */
const ID_MASK = 2 ** 30 - 1;

/** Makes one client's decisions, each with the id and date that a settlement needs. */
export class Decisions {
  private lastId: number;

  constructor(private readonly clock: { random(): number; wallNow(): number }) {
    // Each client starts at a place of its own, so that two rarely give the same id at the same time.
    this.lastId = (clock.random() * ID_MASK) | 0;
  }

  of(s: Step, v: Verdict, charged: boolean): Decision {
    return this.dated(decisionOf(s, v, charged, this.nextId()));
  }

  /**
   * As `of`, for a lone check that a lease has paid for. It gives the shape that `build` does, in little enough code
   * for V8 to inline it with the rest of the leased path.
   */
  leased(
    rule: string,
    key: string,
    cost: number,
    limit: number,
    used: number,
    remaining: number,
    resetMs: number,
    chargedAt: number,
  ): Decision {
    return {
      allowed: true,
      rule,
      key,
      reason: 'allowed',
      limit,
      used,
      remaining,
      retryAfterMs: 0,
      resetMs,
      degraded: false,
      cost,
      chargedAt,
      id: this.nextId(),
    };
  }

  /** For a decision of `leased` whose tokens came from a node's memory. */
  degrade(decision: Decision): Decision {
    return this.dated({ ...decision, degraded: true, chargedAt: 0 });
  }

  private nextId(): number {
    this.lastId = (this.lastId + 1) & ID_MASK;
    return this.lastId;
  }

  private dated(decision: Decision): Decision {
    return decision.degraded ? Object.assign(decision, { decidedAt: this.clock.wallNow() }) : decision;
  }
}

/** Higher for the check that a caller most needs to hear about. */
function weight(check: Decision): number {
  if (!check.allowed) return 2 + (check.retryAfterMs ?? Number.POSITIVE_INFINITY);
  return check.reason === 'shadow' ? 1 : -check.remaining;
}

function leads(check: Decision, other: Decision): boolean {
  const shadow = ofShadowRules.has(other);
  return ofShadowRules.has(check) === shadow ? weight(check) > weight(other) : shadow;
}

/** The decision on a request of several checks. A shadow rule gives only its `reason`, unless no rule is enforced. */
export function combine(checks: readonly Decision[]): Decision {
  const leading = checks.reduce((best, check) => (leads(check, best) ? check : best));
  const reason = leading.allowed && checks.some((check) => check.reason === 'shadow') ? 'shadow' : leading.reason;
  // A spread that adds a field takes V8 five times as long.
  const whole: Writable = Object.assign({}, leading, {
    reason,
    degraded: checks.some((check) => check.degraded),
    checks,
  });
  if (checks.some((check) => check.crossed)) whole.crossed = checks.flatMap((check) => check.crossed ?? []);
  return whole;
}
