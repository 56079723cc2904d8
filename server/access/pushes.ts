// What a stream of a limited token is told. A field of a push that is not listed here is left out.
import type { PushedDocument } from '../../core/rules/missing.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import type { SyncResponse } from '../../proto/gen/weir/v1/limiter.js';
import type { Summary } from '../../proto/gen/weir/v1/summary.js';
import { partFor } from './documents.js';
import { plainFields } from './fields.js';
import type { Grant } from './grant.js';

type Push = Partial<SyncResponse>;
/** Undefined leaves the field out. */
type Filters = { readonly [Name in keyof Push]?: (value: NonNullable<Push[Name]>, grant: Grant) => Push[Name] };

/** A push goes to every stream, whole or as changes. So these two texts are parsed once, and written once a token. */
let recent: { text: string; document: RulesDocument; parts: WeakMap<Grant, string> }[] = [];

function ownRules(text: string, grant: Grant): string {
  if (!recent.some((each) => each.text === text))
    recent = [{ text, document: JSON.parse(text), parts: new WeakMap() }, ...recent.slice(0, 1)];
  const { document, parts } = recent.find((each) => each.text === text)!;
  if (!parts.has(grant)) {
    const token: PushedDocument['token'] = { name: grant.token, use: grant.patterns.use };
    // Every client sheds load by `system`.
    parts.set(grant, JSON.stringify({ ...partFor(grant, 'use', document), system: document.system, token }));
  }
  return parts.get(grant)!;
}

function usable<Item>(items: Item[], grant: Grant, nameOf: (item: Item) => string): Item[] | undefined {
  const own = items.filter((item) => grant.may('use', nameOf(item)));
  return own.length > 0 ? own : undefined;
}

function ownSummary(all: Summary, grant: Grant): Summary {
  const policies = usable(all.policies, grant, ({ name }) => name) ?? [];
  return {
    limits: usable(all.limits, grant, ({ rule }) => rule) ?? [],
    breakers: usable(all.breakers, grant, ({ name }) => name) ?? [],
    policies,
    headers: [...new Set(policies.flatMap(({ headers }) => headers))],
  };
}

export const PUSH_FILTERS: Filters = {
  ...plainFields('fleet', 'move', 'crowded', 'complete', 'rulesRevision', 'rulesDigest', 'takesTickets'),
  // They answer the stream's own tickets and calls.
  ...plainFields('turns', 'answers'),
  summary: ownSummary,
  rules: ownRules,
  ruleChanges: ({ rules, overrides }, grant) => ({
    rules: rules && ownRules(rules, grant),
    overrides: overrides.filter(({ rule }) => grant.may('use', rule)),
  }),
  breakers: (states, grant) => usable(states, grant, ({ breaker }) => breaker!.name),
  bans: (bans, grant) => usable(bans, grant, ({ rule }) => rule),
  pauses: (pauses, grant) => usable(pauses, grant, ({ rule }) => rule),
  resetKey: (check, grant) => (grant.may('use', check.rule) ? check : undefined),
};

/** Undefined if none of it is for this token. */
export function pushFor(grant: Grant, push: Push): Push | undefined {
  const kept = Object.entries(push).flatMap(([name, value]) => {
    const own = value === undefined ? undefined : PUSH_FILTERS[name as keyof Push]?.(value as never, grant);
    return own === undefined ? [] : [[name, own]];
  });
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}
