import { z } from 'zod';
import { quote } from '../../error.js';
import { isMapping } from '../../input.js';
import type { LimitSpec } from '../../limits/limit.js';
import { parsePercent } from '../../text/percent.js';
import { named, percent, ruleName } from './fields.js';

const MAX_PRIORITIES = 16;

/** JSON moves a name that is a number to the front, and the order of priorities matters. */
export const priorityName: z.ZodString = ruleName.regex(/^[A-Za-z]/, 'must start with a letter');

const totalOf = (written: Record<string, string>): number =>
  Object.values(written).reduce((sum, share) => sum + parsePercent(`${share}`), 0);

/** A comma before a digit is a decimal one, and is left for the share's own check. */
const SEPARATOR = /[;\n]|,(?!\d)/;

function entriesIn(text: string): string[] {
  return text
    .replace(/^\s*[[{]|[\]}]\s*$/g, '')
    .split(SEPARATOR)
    .map((entry) => entry.trim())
    .filter(Boolean);
}

/** Names that differ only in letter case are a typo, and no call would name one of them. */
function repeatIn(names: readonly string[]): string | undefined {
  const folded = names.map((name) => name.toLowerCase());
  const repeat = names.length > MAX_PRIORITIES ? undefined : names.find((_, i) => folded.indexOf(folded[i]!) < i);
  return repeat && `names ${quote(repeat)} twice`;
}

/** A flag or a cell of a spreadsheet gives them as text, such as `paid: 90%, batch: 10%`. YAML may give a list. */
function pairsIn(value: unknown): [name: string, share: unknown][] {
  if (Array.isArray(value)) return value.flatMap(pairsIn);
  if (isMapping(value)) return Object.entries(value);
  return entriesIn(String(value)).map((entry) => {
    const [, name, share] = /^([^:=\s]*)\s*[:=]?\s*(.*)$/s.exec(entry)!;
    return [name!, share || undefined];
  });
}

/** A limit's priorities, each with its share. */
export function shares(): z.ZodType<Record<string, string>> {
  const byName = named(priorityName, percent(true), MAX_PRIORITIES)
    .refine((written) => totalOf(written) !== 0, 'needs a priority with a share, such as { paid: 90%, batch: 10% }')
    .refine((written) => !(totalOf(written) > 1 + 1e-9), 'has shares that add up to more than 100%');
  return z.preprocess((value, context) => {
    if (value == null) return value;
    const pairs = pairsIn(value);
    const message =
      pairs.length > MAX_PRIORITIES ? `has more than ${MAX_PRIORITIES}` : repeatIn(pairs.map(([name]) => name));
    if (message) context.issues.push({ code: 'custom', message, input: value });
    return Object.fromEntries(pairs);
  }, byName);
}

/** Priorities with no shares, for what is shed in order. */
export function priorityOrder(): z.ZodType<string[]> {
  const error = 'must be a list of names, the highest first, such as [paid, batch]';
  return z.preprocess(
    (value) => (typeof value === 'string' ? entriesIn(value) : value),
    z
      .array(z.string(error).pipe(priorityName), error)
      .min(1, error)
      .max(MAX_PRIORITIES, `has more than ${MAX_PRIORITIES}`)
      .superRefine((names, context) => {
        const message = repeatIn(names);
        if (message) context.addIssue({ code: 'custom', message });
      }),
  );
}

/**
 * What is wrong with the priorities of `layer`, a rule, plan or override, on top of the fields `under` it.
 * The field is one of the layer's own.
 */
export function prioritiesFault(layer: LimitSpec, under: LimitSpec = {}): [field: string, message: string] | undefined {
  if (!bearsOnPriorities(layer)) return undefined;
  const { priorities, lockout, mode } = { ...under, ...layer };
  if (priorities === undefined) return undefined;
  if (lockout !== undefined) {
    const why = "since one caller's refusal would lock every priority out of the key";
    return layer.priorities
      ? ['priorities', `cannot go with lockout, ${why}`]
      : ['lockout', `cannot go with priorities, ${why}`];
  }
  if (mode !== 'optimistic') return undefined;
  const why = 'since each client would admit calls alone, with no regard to the shares';
  return layer.priorities
    ? ['priorities', `cannot go with mode: optimistic, ${why}`]
    : ['mode', `optimistic cannot go with priorities, ${why}`];
}

export function bearsOnPriorities({ priorities, lockout, mode }: LimitSpec): boolean {
  return priorities !== undefined || lockout !== undefined || mode === 'optimistic';
}
