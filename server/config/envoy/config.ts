// The config of envoyproxy/ratelimit: its shape, its checks, and the clean form that etcd stores.
import { z } from 'zod';
import { quote } from '../../../core/error.js';
import type { LimitSpec } from '../../../core/limits/limit.js';
import { count, flag } from '../../../core/rules/schema/fields.js';
import { ruleSchema } from '../../../core/rules/schema/limits.js';
import { MAX_UINT32, UNITS } from './units.js';

export interface DescriptorSpec {
  /** `key`, or `key_value`: the one string by which envoyproxy/ratelimit tells descriptors apart. */
  match: string;
  limit?: LimitSpec | 'unlimited' | undefined;
  name?: string | undefined;
  replaces?: string[] | undefined;
  quota?: true | undefined;
  shared?: true | undefined;
  metadata?: Record<string, unknown> | undefined;
  descriptors?: DescriptorSpec[] | undefined;
}

export interface DomainSpec {
  domain: string;
  descriptors: DescriptorSpec[];
  /** A month in a descriptor's own limit follows the calendar. */
  calendarMonth?: true | undefined;
}

export type EnvoyConfig = readonly DomainSpec[];

export const TEXT_FIELDS: readonly string[] = ['domain', 'key', 'value', 'unit', 'name'];
const FIELDS: readonly string[] = [
  ...TEXT_FIELDS,
  ...['descriptors', 'rate_limit', 'requests_per_unit', 'unlimited', 'replaces', 'metadata'],
  ...['shadow_mode', 'quota_mode', 'share_threshold', 'detailed_metric', 'value_to_metric'],
];

const WEIR_FIELD = /^(per|resets|time_?zone|algorithm|burst|mode|warm_?up|on_?failure)$/i;
const DRAINS = /^(burst|warm_?up)$/i;

type Context = z.core.$RefinementCtx;

function report(context: Context, message: string, ...path: PropertyKey[]): void {
  context.addIssue({ code: 'custom', path, message });
}

/** envoyproxy/ratelimit refuses a field that it knows nowhere, and passes over one that is only out of place. */
function mapping<T extends z.ZodRawShape>(shape: T): z.ZodType<z.output<z.ZodObject<T>>> {
  return z.looseObject(shape, 'must be a mapping').superRefine((value, context) => {
    for (const field of Object.keys(value)) {
      if (Object.hasOwn(shape, field) || FIELDS.includes(field)) continue;
      report(context, `is not a known field; the fields here are ${Object.keys(shape).join(', ')}`, field);
    }
  }) as never;
}

const text = z
  .union([z.string(), z.number(), z.boolean()], 'must be text')
  .nullish()
  .transform((value) => String(value ?? ''));
const needed = text.refine((value) => value !== '', 'is missing or empty');
const toggle = flag().nullish();

const rateLimit = mapping({
  unit: text,
  requests_per_unit: count(0, MAX_UINT32).nullish(),
  unlimited: toggle,
  name: text,
  replaces: z.array(mapping({ name: needed }), 'must be a list').nullish(),
  weir: z.record(z.string(), z.unknown(), 'must be a mapping').nullish(),
});

function limitOf(
  given: z.output<typeof rateLimit>,
  shadow: boolean,
  calendarMonth: boolean,
  context: Context,
): DescriptorSpec['limit'] {
  const fault = (message: string, ...path: PropertyKey[]): undefined =>
    void report(context, message, 'rate_limit', ...path);
  const unit = UNITS.find(({ name }) => name === given.unit.toLowerCase());
  if (given.replaces?.some(({ name }) => name === given.name)) return fault('names its own limit', 'replaces');
  if (given.unlimited) {
    return unit || given.weir ? fault('cannot be given with unlimited', unit ? 'unit' : 'weir') : 'unlimited';
  }
  const weir = given.weir ?? {};
  const period = ['per', 'resets'].find((field) => weir[field] !== undefined);
  if (period && given.unit !== '') return fault(`cannot be given with weir.${period}`, 'unit');
  if (!period && !unit) {
    return fault(`must be one of ${UNITS.map(({ name }) => name).join(', ')}, not ${quote(given.unit)}`, 'unit');
  }
  // A month with an algorithm of its own stays 30 days, since usage then does not end with a period.
  const fixed =
    (weir.algorithm ?? 'fixed-window') === 'fixed-window' && !Object.keys(weir).some((field) => DRAINS.test(field));
  const monthly = calendarMonth && unit?.name === 'month' && fixed && weir.mode !== 'leased';
  const ofUnit = monthly ? { resets: 'monthly' } : unit && { per: unit.per };
  const base = { limit: given.requests_per_unit ?? 0, ...ofUnit, ...(shadow && { shadow }) };
  if (!given.weir) return base as LimitSpec;
  const stray = Object.keys(weir).find((field) => !WEIR_FIELD.test(field));
  if (stray)
    return fault('is not one of per, resets, time_zone, algorithm, burst, mode, warm_up, on_failure', 'weir', stray);
  const { data, error } = ruleSchema.safeParse({ ...base, ...weir });
  for (const { message, path } of error?.issues ?? []) fault(message, 'weir', ...path);
  return data && (data.burst !== undefined || data.mode === 'leased' ? { algorithm: 'token-bucket', ...data } : data);
}

const listOf = (descriptor: () => z.ZodType<DescriptorSpec>): z.ZodType<DescriptorSpec[]> =>
  z
    .array(z.lazy(descriptor), 'must be a list')
    .nullish()
    .transform((list, context) => {
      const seen = new Set<string>();
      for (const [index, { match }] of (list ?? []).entries()) {
        if (seen.has(match)) report(context, `repeats the descriptor ${quote(match)}`, index);
        seen.add(match);
      }
      return list ?? [];
    });

const descriptorOf = (descriptors: z.ZodType<DescriptorSpec[]>, calendarMonth: boolean): z.ZodType<DescriptorSpec> =>
  mapping({
    key: needed,
    value: text,
    rate_limit: rateLimit.nullish(),
    descriptors,
    shadow_mode: toggle,
    quota_mode: toggle,
    share_threshold: toggle,
    detailed_metric: toggle,
    value_to_metric: toggle,
    metadata: z.record(z.string(), z.unknown(), 'must be a mapping').nullish(),
  }).transform((given, context) => {
    const match = given.value === '' ? given.key : `${given.key}_${given.value}`;
    if (given.share_threshold && !match.includes('*')) report(context, 'needs a value with a *', 'share_threshold');
    return {
      match,
      limit: given.rate_limit
        ? limitOf(given.rate_limit, given.shadow_mode === true, calendarMonth, context)
        : undefined,
      name: given.rate_limit?.name || undefined,
      replaces: given.rate_limit?.replaces?.map(({ name }) => name),
      quota: given.quota_mode || undefined,
      shared: given.share_threshold || undefined,
      metadata: given.metadata ?? undefined,
      descriptors: given.descriptors.length > 0 ? given.descriptors : undefined,
    };
  });

export function domainSchema(calendarMonth: boolean): z.ZodType<DomainSpec> {
  const descriptors: z.ZodType<DescriptorSpec[]> = listOf(() => descriptor);
  const descriptor = descriptorOf(descriptors, calendarMonth);
  return mapping({ domain: needed, descriptors }).transform(({ domain, descriptors }) => ({
    domain,
    descriptors,
    ...(calendarMonth && { calendarMonth }),
  }));
}
