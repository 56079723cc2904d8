import { z } from 'zod';
import type { SystemSpec } from '../../adaptive/shedding.js';
import { count, duration, fields, percent } from './fields.js';
import { priorityOrder } from './priorities.js';

const positive = { error: 'must be a number above 0, such as 4 or 1.5' };

export const systemSchema: z.ZodType<SystemSpec> = z.preprocess(
  (value) => value ?? {},
  fields({
    cpu: percent().describe("The process's use of one core, or of its container's quota if that is less.").optional(),
    loadAverage: z
      .preprocess((value) => (typeof value === 'string' ? Number(value) : value), z.number(positive).positive(positive))
      .describe("The host's load average over one minute.")
      .optional(),
    eventLoopDelay: duration().describe('The mean time by which the event loop runs late.').optional(),
    responseTime: duration().describe('The mean time from `admit` to `done`.').optional(),
    inFlight: count(0).describe('The most calls admitted and not yet done.').optional(),
    rate: z
      .preprocess((value) => (typeof value === 'string' ? value.replace(/\/ *s(ec(ond)?)? *$/i, '') : value), count(0))
      .describe('The most calls a second.')
      .optional(),
    priorities: priorityOrder()
      .describe('Names, the highest first. The last is the default, and is shed first.')
      .optional(),
  }),
);
