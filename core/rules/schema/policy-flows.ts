// Whether the tenants and priorities of the policies fit the rules. A mismatch must fail at load, not in a request.
import { quote } from '../../error.js';
import { limitsOf } from '../../policies/spec.js';
import type { RuleSpec, RulesDocument } from '../rules.js';
import type { Fault } from './fields.js';

type NameList = readonly [owner: string, names: readonly string[]];

/** Each set of priorities that some key of the rule may have, once. */
function listsOf(name: string, rule: RuleSpec | undefined): NameList[] {
  const lists = new Map<string, NameList>();
  const add = (priorities: RuleSpec['priorities'], owner: string): void => {
    const names = Object.keys(priorities ?? {});
    if (names.length > 0 && !lists.has(`${names}`)) lists.set(`${names}`, [owner, names]);
  };
  add(rule?.priorities, name);
  for (const [plan, { priorities }] of Object.entries(rule?.plans ?? {}))
    add(priorities, `the plan ${plan} of ${name}`);
  for (const [key, { priorities }] of Object.entries(rule?.overrides ?? {})) {
    if (priorities) add(priorities, `the override ${quote(key)} of ${name}`);
  }
  return [...lists.values()];
}

function lack(priority: string, lists: readonly NameList[]): string | undefined {
  const list = lists.find(([, names]) => !names.includes(priority));
  return list && `${quote(priority)} is unknown; ${list[0]} has the priorities ${list[1].join(', ')}`;
}

export function checkFlows({ limits = {}, policies = {}, system }: RulesDocument, fault: Fault): void {
  const lists = new Map<string, NameList[]>();
  const tenants = new Map<string, string>();
  const shed: NameList[] = system?.priorities ? [['system', system.priorities]] : [];
  for (const [name, policy] of Object.entries(policies)) {
    const unshed = policy.priority && lack(policy.priority, shed);
    if (unshed) fault(['policies', name, 'priority'], unshed);
    for (const [index, { rule, tenant, priority }] of limitsOf(policy).entries()) {
      if (!Object.hasOwn(limits, rule)) continue;
      const own = policy.limits![index]!;
      const report = (field: 'tenant' | 'priority', message: string): void =>
        fault(['policies', name, ...(own[field] ? ['limits', `${index}`] : []), field], message);
      if (tenant) {
        // Otherwise a user named like an address would take that address's share.
        if ((tenants.get(rule) ?? `${tenant}`) !== `${tenant}`) report('tenant', `differs from another use of ${rule}`);
        else tenants.set(rule, `${tenant}`);
      }
      if (priority === undefined) continue;
      if (!lists.has(rule)) lists.set(rule, listsOf(rule, limits[rule]));
      const idle = own.priority && !limits[rule]!.priorities;
      const message = idle
        ? `${quote(priority)} is unknown; ${rule} has no priorities`
        : lack(priority, [...lists.get(rule)!, ...(own.priority ? shed : [])]);
      if (message) report('priority', message);
    }
  }
}

/** Finds each policy whose priority would have no effect. It needs all of the rules. */
export function checkIdlePriorities({ limits = {}, policies = {}, system }: RulesDocument, fault: Fault): void {
  for (const [name, { priority, limits: used = [] }] of Object.entries(policies)) {
    if (priority === undefined || system?.priorities || used.some(({ rule }) => limits[rule]?.priorities)) continue;
    fault(
      ['policies', name, 'priority'],
      `${quote(priority)} is unknown; neither its rules nor system have priorities`,
    );
  }
}
