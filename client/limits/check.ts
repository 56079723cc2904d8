import { checkOptionNames, isMapping } from '../../core/input.js';
import { type CallTerms, TERM_NAMES } from '../../core/limits/call-terms.js';
import { FLOW_NAMES, type Flow } from '../../core/limits/flow.js';
import { CHARGE, PEEK } from '../../core/limits/step.js';

export interface Check extends CallTerms, Flow {
  rule: string;
  key: string;
  /** A whole number of tokens; 1 by default. */
  cost?: number | undefined;
}

/** How a request is to be decided. */
export interface AcquireMode<AsksCluster extends boolean = boolean> {
  readonly operation: typeof CHARGE | typeof PEEK;
  /** The longest delay that a leaky bucket may impose. */
  readonly maxDelayMs: number;
  /** Whether the decision goes into the usage statistics. A peek does not, nor each of several tries at one request. */
  readonly counted: boolean;
  /** If false, a request that needs the cluster gets no decision. It still counts towards a lease for its key. */
  readonly asksCluster: AsksCluster;
}

export const CHARGING: AcquireMode<true> = {
  operation: CHARGE,
  maxDelayMs: Number.POSITIVE_INFINITY,
  counted: true,
  asksCluster: true,
};
export const PEEKING: AcquireMode<true> = { ...CHARGING, operation: PEEK, counted: false };
export const LOCAL_ONLY: AcquireMode<false> = { ...CHARGING, maxDelayMs: 0, asksCluster: false };

const FIELDS: readonly (keyof Check)[] = ['rule', 'key', 'cost', ...TERM_NAMES, ...FLOW_NAMES];

/** Throws on a misspelt field. What is no check at all is left to the limiter. */
export function checkFieldNames(checks: readonly Check[]): void {
  for (const check of checks) if (isMapping(check)) checkOptionNames(check, FIELDS, 'a field of a check');
}

/** Gives the tenant and priority of a whole request to each check that names none. */
export function withFlow(checks: readonly Check[], flow: Flow | undefined): readonly Check[] {
  if ((flow?.tenant == null && flow?.priority == null) || !Array.isArray(checks)) return checks;
  return checks.map(
    (check) => check && { ...check, tenant: check.tenant || flow.tenant, priority: check.priority || flow.priority },
  );
}
