import { PROBES } from '../core/breaking/rule.js';
import { STRIKES } from '../core/policy/ban.js';
import type { Rules } from '../core/rules.js';
import type { LimitFinder } from './batch-input.js';
import { ONCE } from './reports.js';

/** A user's rule, or one of the node's own. */
export function anyRule({ limits, breakers, bans }: Rules, name: string): ReturnType<LimitFinder> {
  const strikes = name.startsWith(STRIKES) ? bans.get(name.slice(STRIKES.length))?.strikes : undefined;
  if (strikes) return { limitFor: () => strikes };
  if (!name.startsWith(PROBES)) return name === ONCE.base.rule ? ONCE : limits.get(name);
  const probeLimit = breakers.get(name.slice(PROBES.length))?.probeLimit;
  return probeLimit && { limitFor: () => probeLimit };
}
