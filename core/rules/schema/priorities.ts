import { z } from 'zod';
import { parsePercent } from '../../text/percent.js';
import { named, percent, ruleName } from './fields.js';

export const MAX_PRIORITIES = 16;

/** JSON moves a name that is a number to the front, and the order of priorities matters. */
export const priorityName: z.ZodString = ruleName.regex(/^[A-Za-z]/, 'must start with a letter');

const totalOf = (written: Record<string, string>): number =>
  Object.values(written).reduce((sum, share) => sum + parsePercent(share), 0);

/** A flag or a cell of a spreadsheet gives them as text, such as `paid: 90%, batch: 10%`. */
function fromText(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  return Object.fromEntries(value.split(',').map((entry) => entry.split(/[:=]/).map((part) => part.trim())));
}

export function shares(): z.ZodType<Record<string, string>> {
  const byName = named(priorityName, percent(true), MAX_PRIORITIES)
    .refine((written) => totalOf(written) > 0, 'needs a priority with a share, such as { paid: 90%, batch: 10% }')
    .refine((written) => totalOf(written) <= 1 + 1e-9, 'has shares that add up to more than 100%');
  return z.preprocess(fromText, byName);
}
