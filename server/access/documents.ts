// A rules document as a limited token has it. A limit, a breaker and a policy each go by their own name.
import type { PolicySpec } from '../../core/policies/spec.js';
import type { ProtectionSpec, RulesDocument } from '../../core/rules/rules.js';
import type { Grant, Right } from './grant.js';

const NAMED_SECTIONS = ['limits', 'breakers', 'policies'] as const;

/** `system` has no name, and belongs to no limited token. */
export function mayHave(grant: Grant, right: Right, { section, name }: { section: string; name: string }): boolean {
  return NAMED_SECTIONS.some((each) => each === section) && grant.may(right, name);
}

export function partFor(grant: Grant, right: Right, document: RulesDocument): RulesDocument {
  const sections = NAMED_SECTIONS.flatMap((section) => {
    const own = Object.entries(document[section] ?? {}).filter(([name]) => grant.may(right, name));
    return own.length > 0 ? [[section, Object.fromEntries(own)]] : [];
  });
  return Object.fromEntries(sections);
}

export function rulesOfBreaker({ limit, concurrency }: ProtectionSpec = {}): string[] {
  return [limit, concurrency].filter((name) => name !== undefined);
}

/** The policies to apply for a proxy: those that it names, or else all that its token may use. */
export function policiesFor(
  grant: Grant,
  policies: Readonly<Record<string, PolicySpec>>,
  named: string[] | undefined,
): string[] {
  const names = named ?? Object.keys(policies).filter((name) => grant.may('use', name));
  for (const name of names) {
    grant.demand('use', name);
    for (const { rule } of policies[name]?.limits ?? []) grant.demand('use', rule);
  }
  return names;
}
