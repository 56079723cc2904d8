import { quote, WeirError } from '../error.js';
import { invalid } from '../input.js';
import type { CallTerms } from '../limits/call-terms.js';
import { compileLimit, type Limit, type LimitSpec } from '../limits/limit.js';

export interface OverrideSpec extends LimitSpec {
  plan?: string;
  anchor?: string;
}

export interface PlannedSpec extends LimitSpec {
  /** By name. A plan takes the fields that it leaves out from its rule. */
  plans?: Record<string, LimitSpec>;
}

const MAX_VARIANTS = 20_000;
const NO_OVERRIDE: OverrideSpec = {};

/**
 * Works out one rule's limits. Later layers win: the rule, the plan, what the call brings, and the key's override.
 * So an override holds whatever the key's callers ask for.
 */
export class Plans {
  readonly base: Limit;
  private readonly spec: LimitSpec;
  private readonly plans: ReadonlyMap<string, LimitSpec>;
  private readonly overrideOf = new WeakMap<Limit, OverrideSpec>();
  /** A key's own limit as it is under a call's terms. The same object for each call, so that a batch sends it once. */
  private readonly variants = new Map<Limit, Map<string, Limit>>();
  private variantCount = 0;

  constructor(
    private readonly name: string,
    { plans = {}, ...spec }: PlannedSpec,
  ) {
    this.plans = new Map(Object.entries(plans));
    // A bucket stays one under `mode: exact`, also if only `mode: leased` had made it one.
    this.spec = spec.mode === 'leased' ? { algorithm: 'token-bucket', ...spec } : spec;
    this.base = this.compile(NO_OVERRIDE);
  }

  /** The limit of a key that has this override. */
  compile(override: OverrideSpec): Limit {
    const limit = this.layered(override, undefined);
    this.overrideOf.set(limit, override);
    return limit;
  }

  /** `own` came from `compile`. Terms that the rule does not take count for nothing, since it may have changed. */
  under(own: Limit, terms: CallTerms): Limit {
    const { plan, limit, anchor } = terms;
    const id = limit === undefined && anchor === undefined ? (plan ?? '') : `${plan ?? ''}\n${limit}\n${anchor}`;
    const known = this.variants.get(own)?.get(id);
    if (known) return known;
    if (++this.variantCount > MAX_VARIANTS) {
      this.variants.clear();
      this.variantCount = 0;
    }
    const variant = this.layered(this.overrideOf.get(own) ?? NO_OVERRIDE, terms);
    this.variants.set(own, (this.variants.get(own) ?? new Map()).set(id, variant));
    return variant;
  }

  /** Why a call cannot bring these terms for a key with the limit `own`, if it cannot. */
  faultIn(own: Limit, { plan, limit, anchor }: CallTerms): WeirError | undefined {
    if (!own.understood) return undefined;
    if (plan !== undefined && !this.plans.has(plan)) {
      const known = this.plans.size === 0 ? 'no plans' : `the plans ${[...this.plans.keys()].slice(0, 20).join(', ')}`;
      return new WeirError('unknown-rule', `unknown plan ${quote(plan)}; the rule ${quote(this.name)} has ${known}`);
    }
    const planned =
      limit === undefined || plan === undefined ? own : this.under(own, { plan, limit: undefined, anchor: undefined });
    if (limit !== undefined && !planned.callerLimit) {
      const where = planned.plan === undefined ? '' : ` on the plan ${quote(planned.plan)}`;
      const rule = `the rule ${quote(this.name)}`;
      return invalid(`a call cannot bring its own limit, since ${rule} lacks callerLimit: true${where}`);
    }
    if (anchor !== undefined && !own.calendar) {
      return invalid(`an anchor needs a rule with resets, which ${quote(this.name)} lacks`);
    }
    return undefined;
  }

  private layered({ plan: assigned, anchor, ...override }: OverrideSpec, terms: CallTerms | undefined): Limit {
    const plan = [assigned, terms?.plan].find((name) => name !== undefined && this.plans.has(name));
    const planned = { ...this.spec, ...(plan && this.plans.get(plan)) };
    const callerLimit = override.callerLimit ?? planned.callerLimit;
    if (callerLimit && terms?.limit !== undefined) {
      planned[planned.concurrency === undefined ? 'limit' : 'concurrency'] = terms.limit;
    }
    const varies = this.plans.size > 0 || callerLimit === true;
    return compileLimit(
      this.name,
      { ...planned, ...override },
      { plan, anchor: anchor ?? terms?.anchor, terms, varies },
    );
  }
}
