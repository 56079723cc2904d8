import { z } from 'zod';
import { MAX_COUNT, MAX_KEY_LENGTH } from '../../input.js';
import { ALGORITHMS, TRAITS } from '../../limits/algorithms/table.js';
import { FIELD_LIST, type Field, type FieldName } from '../../limits/fields.js';
import { algorithmOf, type LimitSpec, LONGEST_LEASED_WINDOW_MS } from '../../limits/limit.js';
import { parseDuration } from '../../text/duration.js';
import type { RuleSpec } from '../rules.js';
import { choice, count, duration, fields, flag, named } from './fields.js';

const MAX_OVERRIDES = 100_000;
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

export const ruleSchema: z.ZodType<RuleSpec> = fields({
  ...settings,
  overrides: named(
    z.string().max(MAX_KEY_LENGTH, `is longer than ${MAX_KEY_LENGTH} characters`),
    fields(settings),
    MAX_OVERRIDES,
  )
    .describe('Other settings for single keys.')
    .optional(),
})
  .superRefine(({ overrides = {}, ...base }, context) => {
    const report = (fault: FieldFault | undefined, ...path: string[]): void => {
      if (fault) context.addIssue({ code: 'custom', path: [...path, fault[0]], message: fault[1] });
    };
    const faultOf = base.concurrency === undefined ? rateFault : concurrencyFault;
    report(faultOf(base));
    if (base.concurrency === undefined && base.expiresAfter === undefined) {
      if (base.limit === undefined) report(['limit', `is missing; give a whole number from 0 to ${MAX_COUNT}`]);
      if (base.per === undefined) report(['per', 'is missing; give a duration with its unit, such as 30s, 5m or 1h']);
    }
    const inherited = base.mode === 'optimistic' ? { mode: base.mode } : {};
    for (const [key, override] of Object.entries(overrides)) {
      report(faultOf({ algorithm: base.algorithm, ...inherited, ...override }), 'overrides', key);
    }
  })
  .meta({ anyOf: [{ required: ['limit', 'per'] }, { required: ['concurrency'] }] });
