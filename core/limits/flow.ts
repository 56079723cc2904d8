import { quote, type WeirError } from '../error.js';
import { checkKey, invalid } from '../input.js';
import type { Limit } from './limit.js';

/** Whose share of a contended key a call takes. */
export interface Flow {
  /** Tenants share a key evenly, in tokens. With none named, each client is one. */
  tenant?: string | undefined;
  /** One of the rule's `priorities`; by default the last. A rule with none pays it no heed. */
  priority?: string | undefined;
}

export const FLOW_NAMES = ['tenant', 'priority'] as const satisfies readonly (keyof Flow)[];

/** Undefined if the call names neither. Null and the empty string count as none. Throws if one is malformed. */
export function flowIn(given: Flow | undefined): Flow | undefined {
  if (given == null || (given.tenant == null && given.priority == null)) return undefined;
  const { tenant, priority } = given;
  if (tenant != null) checkKey(tenant, 'tenant');
  if (priority != null) checkKey(priority, 'priority');
  return tenant || priority ? { tenant: tenant || undefined, priority: priority || undefined } : undefined;
}

export function sameFlow(a: Flow | undefined, b: Flow | undefined): boolean {
  return a?.tenant === b?.tenant && a?.priority === b?.priority;
}

/** Why a call cannot name this priority, if it cannot. */
export function priorityFault({ rule, priorities }: Limit, priority: string | undefined): WeirError | undefined {
  if (priority === undefined || priorities === undefined || priorities.has(priority)) return undefined;
  const known = [...priorities.keys()].join(', ');
  return invalid(`unknown priority ${quote(priority)}; the rule ${quote(rule)} has the priorities ${known}`);
}
