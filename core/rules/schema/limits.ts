import { z } from 'zod';
import { quote } from '../../error.js';
import { MAX_COUNT, MAX_KEY_LENGTH } from '../../input.js';
import { ALGORITHMS, TRAITS } from '../../limits/algorithms/table.js';
import { isAnchor, isTimeZone } from '../../limits/calendar.js';
import { FIELD_LIST, type Field, type FieldName } from '../../limits/fields.js';
import { algorithmOf, type LimitSpec, LONGEST_LEASED_WINDOW_MS } from '../../limits/limit.js';
import { MAX_MARKS } from '../../limits/marks.js';
import { listOf } from '../../policies/spec.js';
import { parseDuration } from '../../text/duration.js';
import { parsePercent } from '../../text/percent.js';
import type { OverrideSpec } from '../plans.js';
import type { RuleSpec } from '../rules.js';
import { choice, count, duration, fields, flag, named, percent, ruleName } from './fields.js';
import { penalty } from './penalty.js';
import { bearsOnPriorities, prioritiesFault, shares } from './priorities.js';

export const MAX_OVERRIDES = 250_000;
const MAX_PLANS = 1000;
const ZONE = 'must be the name of a time zone, such as Europe/Berlin';
/** These decide how a key's counter is kept. */
const SAME_ON_EVERY_PLAN = ['per', 'resets', 'timeZone', 'algorithm', 'expiresAfter', 'warmUp'] as const;
/** A holder needs time to renew. */
const SHORTEST_EXPIRY_MS = 1000;

function schemaOf(field: Field): z.ZodType {
  switch (field.kind) {
    case 'count':
      return count(field.least);
    case 'duration':
      return duration();
    case 'flag':
      return flag();
    case 'zone':
      return z
        .string({ error: ZONE })
        .trim()
        .refine(isTimeZone, { error: ({ input }) => `${ZONE}, not ${quote(input)}` });
    case 'percents':
      return z.preprocess(
        (value) => (typeof value === 'string' ? value.split(',') : listOf(value)),
        z
          .array(percent())
          .max(MAX_MARKS, `has more than ${MAX_MARKS} marks`)
          .overwrite((marks) => [...new Set(marks)].sort((a, b) => parsePercent(a) - parsePercent(b))),
      );
    case 'shares':
      return shares();
    case 'penalty':
      // A flag or a cell of a spreadsheet can give only its length.
      return z.preprocess((value) => (typeof value === 'string' ? { for: value } : value), penalty({}));
    case 'choice':
      return choice(field.of);
  }
}

const settings = Object.fromEntries(
  FIELD_LIST.map(([name, field]) => [name, schemaOf(field).describe(field.description).optional()]),
) as { [Name in FieldName]: z.ZodOptional<z.ZodType<Required<LimitSpec>[Name]>> };

/** The first field of `spec` that only the given kind of rule may have. */
function fieldFor(kind: Field['only'], spec: LimitSpec): FieldName | undefined {
  return FIELD_LIST.find(([name, { only }]) => only === kind && spec[name] !== undefined)?.[0];
}

type FieldFault = [field: string, message: string];

function concurrencyFault(spec: LimitSpec): FieldFault | undefined {
  const stray = fieldFor('rate', spec);
  if (stray) return [stray, 'applies to a rate, not to a rule with concurrency; write two rules to limit both'];
  if (spec.expiresAfter !== undefined && parseDuration(spec.expiresAfter) < SHORTEST_EXPIRY_MS) {
    return ['expiresAfter', 'must be at least 1s, so that a holder has time to renew'];
  }
  return undefined;
}

function namesOf(trait: 'bucket' | 'leasable'): string {
  return new Intl.ListFormat('en-GB').format(ALGORITHMS.filter((name) => TRAITS[name][trait]));
}

function rateFault(spec: LimitSpec): FieldFault | undefined {
  const stray = fieldFor('concurrency', spec);
  if (stray) return [stray, 'applies only to a rule that has concurrency in place of limit and per'];
  const algorithm = algorithmOf(spec);
  const misplaced = (
    spec.resets === undefined ? (['timeZone', 'notifyAt'] as const) : (['per', 'burst', 'warmUp'] as const)
  ).find((name) => spec[name] !== undefined);
  if (misplaced) return [misplaced, spec.resets ? 'cannot go with resets' : 'applies only to a rule with resets'];
  if (spec.resets !== undefined && (spec.algorithm ?? 'fixed-window') !== 'fixed-window') {
    return ['algorithm', 'cannot go with resets, where all usage ends with the period'];
  }
  if (spec.burst !== undefined && !TRAITS[algorithm].bucket) {
    return ['burst', `applies to ${namesOf('bucket')}, not to ${algorithm}`];
  }
  if (spec.mode === 'optimistic' && TRAITS[algorithm].paces) {
    return ['mode', `optimistic does not apply to ${algorithm}, where the store gives each call its turn`];
  }
  if (spec.mode === 'leased' && !TRAITS[algorithm].leasable) {
    return ['mode', `leased applies to ${namesOf('leasable')}, not to ${algorithm}`];
  }
  if (spec.mode === 'leased' && !TRAITS[algorithm].bucket && parseDuration(spec.per ?? '') > LONGEST_LEASED_WINDOW_MS) {
    return ['mode', 'leased applies to a window of up to 1h; a longer one is always exact'];
  }
  return undefined;
}

function planFault(base: LimitSpec, plan: LimitSpec): FieldFault | undefined {
  const changed =
    SAME_ON_EVERY_PLAN.find((name) => plan[name] !== undefined && plan[name] !== base[name]) ??
    (algorithmOf({ ...base, ...plan }) === algorithmOf(base) ? undefined : plan.burst === undefined ? 'mode' : 'burst');
  return changed && [changed, 'would make this plan count unlike its rule, but a key has one counter on every plan'];
}

function overrideFault({ plans = {}, resets }: RuleSpec, override: OverrideSpec): FieldFault | undefined {
  if (override.plan !== undefined && !Object.hasOwn(plans, override.plan)) {
    const names = Object.keys(plans).slice(0, 20).join(', ');
    return ['plan', `${quote(override.plan)} is unknown; the rule has ${names ? `the plans ${names}` : 'no plans'}`];
  }
  const stray = resets === undefined ? (['anchor', 'resets'] as const).find((name) => override[name]) : undefined;
  return stray && [stray, 'applies only to a rule with resets'];
}

const ANCHOR = 'must be a date such as 2026-03-31';

const overrideSchema: z.ZodType<OverrideSpec> = fields({
  ...settings,
  plan: z.coerce.string().trim().describe("One of the rule's plans.").optional(),
  anchor: z
    .string({ error: ANCHOR })
    .trim()
    .refine(isAnchor, { error: ({ input }) => `${ANCHOR}, not ${quote(input)}` })
    .describe("For `resets`: a date whose day this key's periods start on.")
    .optional(),
}) as z.ZodType<OverrideSpec>;

/** What is wrong with a plan's or an override's fields, on top of its rule's. */
function layerFault(base: LimitSpec, layer: LimitSpec): FieldFault | undefined {
  if (base.concurrency !== undefined) return concurrencyFault(layer);
  const { algorithm, resets, mode } = base;
  return rateFault({ algorithm, resets, ...(mode === 'optimistic' && { mode }), ...layer } as LimitSpec);
}

/** A key whose override names no plan is on whichever plan its call names. */
function faultOnAnyPlan(base: RuleSpec, override: OverrideSpec): FieldFault | undefined {
  if (!bearsOnPriorities(override)) return undefined;
  const { plans = {} } = base;
  for (const plan of override.plan === undefined ? [{}, ...Object.values(plans)] : [plans[override.plan]]) {
    const fault = prioritiesFault(override, { ...base, ...plan });
    if (fault) return fault;
  }
  return undefined;
}

export const ruleSchema: z.ZodType<RuleSpec> = fields({
  ...settings,
  plans: named(ruleName, fields(settings), MAX_PLANS)
    .describe('Other limits by name, which a call or an override chooses among.')
    .optional(),
  overrides: named(
    z.string().max(MAX_KEY_LENGTH, `is longer than ${MAX_KEY_LENGTH} characters`),
    overrideSchema,
    MAX_OVERRIDES,
  )
    .describe('Other settings for single keys.')
    .optional(),
})
  .superRefine(({ overrides = {}, ...base }, context) => {
    const report = (fault: FieldFault | undefined, ...path: string[]): void => {
      if (fault) context.addIssue({ code: 'custom', path: [...path, fault[0]], message: fault[1] });
    };
    report(base.concurrency === undefined ? rateFault(base) : concurrencyFault(base));
    report(prioritiesFault(base));
    if (base.concurrency === undefined && base.expiresAfter === undefined) {
      if (base.limit === undefined) report(['limit', `is missing; give a whole number from 0 to ${MAX_COUNT}`]);
      if (base.per === undefined && base.resets === undefined) {
        report(['per', 'is missing; give a duration with its unit, such as 30s, 5m or 1h']);
      }
    }
    for (const [name, plan] of Object.entries(base.plans ?? {})) {
      report(layerFault(base, plan) ?? planFault(base, plan) ?? prioritiesFault(plan, base), 'plans', name);
    }
    for (const [key, override] of Object.entries(overrides)) {
      report(
        overrideFault(base, override) ?? layerFault(base, override) ?? faultOnAnyPlan(base, override),
        'overrides',
        key,
      );
    }
  })
  .meta({ anyOf: [{ required: ['limit', 'per'] }, { required: ['limit', 'resets'] }, { required: ['concurrency'] }] });
