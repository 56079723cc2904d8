import type { RuleSpec, RulesDocument } from '../../core/rules/rules.js';

export const TENANTS = 50_000;
const PLANS = ['free', 'pro', 'scale'] as const;
export type Kind = 'plain' | 'named' | 'assigned';

/** Nobody reaches these limits, so that every decision writes all three counters. */
const BURST = { limit: 1, per: '1s', burst: 1e6, mode: 'exact' } as const;
const MINUTE = { limit: 1e6, per: '1m', mode: 'exact' } as const;

export const tenantOf = (i: number): string => `tenant-${i}`;
export const planOf = (i: number): string => PLANS[i % PLANS.length]!;
export const anchorOf = (i: number): string => `2026-03-${`${1 + (i % 31)}`.padStart(2, '0')}`;

function planned(spec: RuleSpec, assigned: boolean): RuleSpec {
  const plans = Object.fromEntries(PLANS.map((name, i) => [name, { limit: spec.limit! * (i + 1) }]));
  if (!assigned) return { ...spec, plans };
  const overrides = Array.from({ length: TENANTS }, (_, i) => [
    tenantOf(i),
    { plan: planOf(i), ...(spec.resets && { anchor: anchorOf(i) }) },
  ]);
  return { ...spec, plans, overrides: Object.fromEntries(overrides) };
}

export function rulesOf(kind: Kind): RulesDocument {
  if (kind === 'plain') return { limits: { burst: BURST, minute: MINUTE, month: { ...MINUTE, per: '30d' } } };
  const specs: Record<string, RuleSpec> = { burst: BURST, minute: MINUTE, month: { limit: 1e6, resets: 'monthly' } };
  const entries = Object.entries(specs).map(([name, spec]) => [name, planned(spec, kind === 'assigned')]);
  return { limits: Object.fromEntries(entries) };
}
