// What no single field of a policy shows: how its parts, other policies and the rules fit together.
import { quote } from '../../error.js';
import { MAX_CHECKS } from '../../input.js';
import { isAddressKey, parseRange } from '../../policies/address.js';
import { limitsOf, listOf, type PolicyLimitSpec, type PolicySpec } from '../../policies/spec.js';
import type { RulesDocument } from '../rules.js';
import type { Fault } from './fields.js';
import { HOW_TO_DIGEST, IS_DIGEST } from './policies.js';
import { checkFlows } from './policy-flows.js';

function checkProxies(policy: PolicySpec, fault: (message: string) => void): void {
  const { trustedProxies, allow, deny } = policy;
  const proxies = listOf(trustedProxies);
  const needed =
    limitsOf(policy).some(({ by, tenant }) => [...listOf(by), ...listOf(tenant)].includes('ip')) ||
    [...listOf(allow), ...listOf(deny)].some(parseRange);
  if (needed && proxies.length === 0) {
    fault("is missing; a policy that reads the caller's address needs the CIDR ranges of its proxies, or none");
  }
  if (proxies.length > 1 && proxies.includes('none')) fault('has none beside a range');
}

/** `first` is the first limit that named the same rule. */
function limitFault(spec: PolicyLimitSpec, first: PolicyLimitSpec): [field: string, message: string] | undefined {
  const by = listOf(spec.by);
  if (new Set(by).size < by.length) return ['by', 'repeats a part'];
  if (spec.ban && by.every((part) => part === 'endpoint')) {
    return ['ban', 'would shut out every caller; it needs a limit by ip, user or apiKey'];
  }
  // Otherwise a user named like an address would spend that address's tokens.
  if (`${by}` !== `${listOf(first.by)}`) return ['by', `differs from another use of ${spec.rule}; write two rules`];
  if (JSON.stringify(spec.ban) === JSON.stringify(first.ban)) return undefined;
  return ['ban', `differs from another use of ${spec.rule}; write two rules`];
}

/**
 * Policies with one `match` meet the same requests, as do those with none, so their checks must fit in one atomic
 * decision. Where matches that differ both hold, the gate decides the checks in groups.
 */
function checkTotals(policies: Record<string, PolicySpec>, fault: Fault): void {
  const rulesByMatch = new Map<string, Set<string>>();
  const forAll = new Set<string>();
  const entries = Object.entries(policies);
  const unmatchedFirst = [...entries.filter(([, { match }]) => !match), ...entries.filter(([, { match }]) => match)];
  for (const [name, { match, limits = [] }] of unmatchedFirst) {
    const id = JSON.stringify(match ?? {});
    const rules = match ? (rulesByMatch.get(id) ?? new Set(forAll)) : forAll;
    rulesByMatch.set(id, rules);
    for (const limit of limits) if (!limit.match) rules.add(limit.rule);
    if (rules.size <= MAX_CHECKS) continue;
    const message = `bring one request to ${rules.size} checks, with the other policies that match it; the most is ${MAX_CHECKS}`;
    if (limits.length <= MAX_CHECKS) fault(['policies', name, 'limits'], message);
    return;
  }
}

/** Finds what is wrong between the policies and the rules that they name. */
export function checkPolicies(document: RulesDocument, fault: Fault): void {
  const { limits = {}, policies = {} } = document;
  checkTotals(policies, fault);
  checkFlows(document, fault);
  const firsts = new Map<string, PolicyLimitSpec>();
  for (const [name, policy] of Object.entries(policies)) {
    checkProxies(policy, (message) => fault(['policies', name, 'trustedProxies'], message));
    if ((policy.limits?.length ?? 0) > MAX_CHECKS)
      fault(['policies', name, 'limits'], `has more than ${MAX_CHECKS} items`);
    for (const [index, spec] of (policy.limits ?? []).entries()) {
      const report = (field: string, message: string): void =>
        fault(['policies', name, 'limits', `${index}`, field], message);
      const rule = Object.hasOwn(limits, spec.rule) ? limits[spec.rule] : undefined;
      if (rule === undefined) report('rule', `names ${quote(spec.rule)}, which is not a rule under limits`);
      if (spec.ban && rule?.lockout) report('ban', `cannot go with the lockout of ${spec.rule}; keep one of them`);
      const found = limitFault(spec, firsts.get(spec.rule) ?? spec);
      if (found) report(...found);
      if (firsts.has(spec.rule)) continue;
      firsts.set(spec.rule, spec);
      const keys = Object.keys(rule?.overrides ?? {});
      if (`${spec.by}` === 'apiKey' && !keys.every((key) => IS_DIGEST.test(key))) {
        fault(['limits', spec.rule, 'overrides'], `must name each API key by ${HOW_TO_DIGEST}, in lower case`);
      }
      if (`${spec.by}` === 'ip' && !keys.every(isAddressKey)) {
        fault(['limits', spec.rule, 'overrides'], 'must name each caller as 192.0.2.1 or 2001:db8:0:100::/56 does');
      }
    }
  }
}
