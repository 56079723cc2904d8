import { z } from 'zod';
import { MAX_KEY_LENGTH } from '../input.js';
import { ALGORITHMS, algorithmOf, isBucket, type LimitSpec } from '../limit.js';
import type { RuleSpec } from '../rules.js';
import { choice, count, duration, fields, flag, named } from './fields.js';

const MAX_OVERRIDES = 100_000;

const limit: z.ZodType<number> = count(0).describe('Tokens in each `per`. 0 refuses everything.');
const per: z.ZodType<string> = duration().describe('The period, such as 250ms, 30s, 5m, 1h or 30d.');
const options = {
  burst: count(1).describe('The size of a bucket; by default `limit`. Giving it makes a token bucket.').optional(),
  algorithm: choice(ALGORITHMS).describe('By default sliding-window.').optional(),
  mode: choice(['leased', 'exact']).describe('Whether a token bucket may lease busy keys to clients.').optional(),
  onFailure: choice(['local', 'allow', 'deny']).describe('What a client does when it reaches no node.').optional(),
  warmUp: duration().describe('An idle key starts at a third of the limit and reaches it in this time.').optional(),
  shadow: flag().describe('Counts and reports, but never refuses.').optional(),
};

function contradiction(spec: Partial<LimitSpec>): [field: string, message: string] | undefined {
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
  limit,
  per,
  ...options,
  overrides: named(
    z.string().max(MAX_KEY_LENGTH, `is longer than ${MAX_KEY_LENGTH} characters`),
    fields({ limit: limit.optional(), per: per.optional(), ...options }),
    MAX_OVERRIDES,
  )
    .describe('Other settings for single keys.')
    .optional(),
}).superRefine(({ overrides = {}, ...base }, context) => {
  const check = (spec: Partial<LimitSpec>, path: string[]): void => {
    const found = contradiction(spec);
    if (found) context.addIssue({ code: 'custom', path: [...path, found[0]], message: found[1] });
  };
  check(base, []);
  for (const [key, override] of Object.entries(overrides)) {
    check({ algorithm: base.algorithm, ...override }, ['overrides', key]);
  }
});
