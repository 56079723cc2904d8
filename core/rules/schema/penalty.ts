import { z } from 'zod';
import { quote } from '../../error.js';
import type { PenaltySpec } from '../../limits/penalty.js';
import { parseDuration } from '../../text/duration.js';
import { duration, fields, message } from './fields.js';

const FACTOR = {
  error: ({ input }: { input?: unknown }): string => `must be a number from 1 to 100, not ${quote(input)}`,
};

const shape = {
  for: duration().describe('How long the first one lasts.'),
  factor: z
    .preprocess(
      (value) => (typeof value === 'string' && /^\d+(\.\d+)?$/.test(value.trim()) ? Number(value) : value),
      z.number(FACTOR).min(1, FACTOR).max(100, FACTOR),
    )
    .describe('Each one is so many times as long as the last. By default 1, or 2 if there is a `max`.')
    .optional(),
  max: duration().describe('The longest. By default 1d.').optional(),
  forgetAfter: duration().describe('After so long without one, the next is the first again.').optional(),
  message: message().describe('The body of a refusal meanwhile, in middleware and forward auth.').optional(),
};

/** A rule's `lockout`, or with the fields that say what earns it, a policy's `ban`. */
export function penalty<T extends z.ZodRawShape>(cause: T): z.ZodType<PenaltySpec & z.output<z.ZodObject<T>>> {
  const schema = fields({ ...cause, ...shape }) as z.ZodType<PenaltySpec & z.output<z.ZodObject<T>>>;
  return schema.refine((spec) => !(parseDuration(spec.max ?? spec.for) < parseDuration(spec.for)), {
    path: ['max'],
    error: 'is shorter than `for`',
  });
}
