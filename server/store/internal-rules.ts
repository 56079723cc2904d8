import { PROBES } from '../../core/breakers/rule.js';
import { BACKDATE, CHARGE, join, SETTLE, type Step, step } from '../../core/limits/step.js';
import { STRIKES } from '../../core/policies/ban.js';
import { Rule, type Rules } from '../../core/rules/rules.js';
import { backdatingSteps, type WriteBack } from '../../core/usage/write-back.js';

/** Admits each id of a settlement or a write-back once. No user's rule can have this name. */
export const ONCE: Rule = new Rule('#once', { limit: 1, per: '10m' });

/** A user's rule, or one of the node's own. */
export function anyRule({ limits, breakers, bans }: Rules, name: string): Pick<Rule, 'limitFor'> | undefined {
  const strikes = name.startsWith(STRIKES) ? bans.get(name.slice(STRIKES.length))?.strikes : undefined;
  if (strikes) return { limitFor: () => strikes };
  if (!name.startsWith(PROBES)) return name === ONCE.base.rule ? ONCE : limits.get(name);
  const probeLimit = breakers.get(name.slice(PROBES.length))?.probeLimit;
  return probeLimit && { limitFor: () => probeLimit };
}

/** Under the rules in force. A rule that is gone has nothing to charge. */
export function backdating(rules: Rules, { admitted }: WriteBack): Step[] {
  return admitted.flatMap((each) => {
    const limit = anyRule(rules, each.rule)?.limitFor(each.key, each.terms);
    return limit ? backdatingSteps(limit, each) : [];
  });
}

function refunding(rules: Rules, { refunds = [] }: WriteBack): Step[] {
  return refunds.flatMap(({ rule, key, tokens, chargedAt, terms }) => {
    const limit = anyRule(rules, rule)?.limitFor(key, terms);
    return limit ? step(limit, key, chargedAt === undefined ? BACKDATE : SETTLE, -tokens, chargedAt ?? 0) : [];
  });
}

/** One request, which passes only the first time that a store sees it. */
export function writeBackRequest(rules: Rules, writeBack: WriteBack): Step[] {
  return join([
    step(ONCE.base, `write-back:${writeBack.id}`, CHARGE, 1),
    ...backdating(rules, writeBack),
    ...refunding(rules, writeBack),
  ]);
}
