import { z } from 'zod';
import { MAX_COUNT, MAX_KEY_LENGTH } from '../../input.js';
import { ALGORITHMS, algorithmOf, isBucket, type LimitSpec } from '../../limits/limit.js';
import { parseDuration } from '../../text/duration.js';
import type { RuleSpec } from '../rules.js';
import { choice, count, duration, fields, flag, named } from './fields.js';

const MAX_OVERRIDES = 100_000;
/** A holder needs time to renew. */
const SHORTEST_EXPIRY_MS = 1000;
const RATE_FIELDS = ['limit', 'per', 'burst', 'algorithm', 'mode', 'warmUp'] as const;

const settings = {
  limit: count(0).describe('Tokens in each `per`. 0 refuses everything.').optional(),
  per: duration().describe('The period, such as 250ms, 30s, 5m, 1h or 30d.').optional(),
  burst: count(1).describe('The size of a bucket; by default `limit`. Giving it makes a token bucket.').optional(),
  algorithm: choice(ALGORITHMS).describe('By default sliding-window.').optional(),
  mode: choice(['leased', 'exact']).describe('Whether a token bucket may lease busy keys to clients.').optional(),
  onFailure: choice(['local', 'allow', 'deny']).describe('What a client does when it reaches no node.').optional(),
  warmUp: duration().describe('An idle key starts at a third of the limit and reaches it in this time.').optional(),
  shadow: flag().describe('Counts and reports, but never refuses.').optional(),
  concurrency: count(0).describe('Permits held at once by the whole fleet. Replaces `limit` and `per`.').optional(),
  expiresAfter: duration().describe('A permit that is not renewed comes back after this. By default 10s.').optional(),
};

type FieldFault = [field: string, message: string];

function concurrencyFault(spec: LimitSpec): FieldFault | undefined {
  const stray = RATE_FIELDS.find((field) => spec[field] !== undefined);
  if (stray) return [stray, 'applies to a rate, not to a rule with concurrency; write two rules to limit both'];
  if (spec.expiresAfter !== undefined && parseDuration(spec.expiresAfter) < SHORTEST_EXPIRY_MS) {
    return ['expiresAfter', 'must be at least 1s, so that a holder has time to renew'];
  }
  return undefined;
}

function rateFault(spec: LimitSpec): FieldFault | undefined {
  const stray = (['concurrency', 'expiresAfter'] as const).find((field) => spec[field] !== undefined);
  if (stray) return [stray, 'applies only to a rule that has concurrency in place of limit and per'];
  const algorithm = algorithmOf(spec);
  if (spec.burst !== undefined && !isBucket(algorithm)) {
    return ['burst', `applies to token-bucket and leaky-bucket, not to ${algorithm}`];
  }
  if (spec.mode === 'leased' && algorithm !== 'token-bucket') {
    return ['mode', `leased applies to token-bucket, not to ${algorithm}`];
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
    for (const [key, override] of Object.entries(overrides)) {
      report(faultOf({ algorithm: base.algorithm, ...override }), 'overrides', key);
    }
  })
  .meta({ anyOf: [{ required: ['limit', 'per'] }, { required: ['concurrency'] }] });
