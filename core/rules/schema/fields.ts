// The kinds of value in a rules file. Each takes the ways that people type it and gives one clean form.
import { z } from 'zod';
import { quote } from '../../error.js';
import { isMapping, MAX_COUNT } from '../../input.js';
import { parseDuration } from '../../text/duration.js';

const MAX_DURATION_MS = parseDuration('10y');

/** Reports what is wrong at a path in the rules. */
export type Fault = (path: string[], message: string) => void;

/** `onFailure`, `on_failure` and `ON-FAILURE` are one word. */
export function fold(word: string): string {
  return word.toLowerCase().replace(/[-_ ]/g, '');
}

function expected(what: string): { error: (issue: { input?: unknown }) => string } {
  return {
    error: ({ input }) => {
      if (input === undefined) return `is missing; give ${what}`;
      return input === null ? `is empty; give ${what}` : `must be ${what}, not ${quote(input)}`;
    },
  };
}

function fromText<T extends z.ZodType>(read: (text: string) => unknown, schema: T): z.ZodType<z.output<T>> {
  return z.preprocess((value) => (typeof value === 'string' ? (read(value.trim()) ?? value) : value), schema);
}

export function count(least: number, most: number = MAX_COUNT): z.ZodType<number> {
  const error = expected(`a whole number from ${least} to ${most}`);
  return fromText(
    (text) => (/^\d+$|^\d{1,3}([,_ ]\d{3})+$/.test(text) ? Number(text.replace(/\D/g, '')) : undefined),
    z.int(error).min(least, error).max(most, error),
  );
}

export function choice<const T extends readonly string[]>(names: T): z.ZodType<T[number]> {
  return fromText(
    (text) => names.find((name) => fold(name) === fold(text)),
    z.enum(names, expected(`one of ${names.join(', ')}`)),
  );
}

export function flag(): z.ZodType<boolean> {
  return fromText((text) => z.stringbool().safeParse(text).data, z.boolean(expected('true or false')));
}

export function duration(): z.ZodType<string> {
  const error = expected('a duration with its unit, from 1ms to 10y, such as 250ms, 30s, 5m, 1h or 30d');
  return fromText(
    // `per: minute` reads well and can mean one thing only. `month` goes on to be told why it cannot.
    (text) =>
      /^[a-z]{2,}[^s]$/i.test(text) && (parseDuration(`1 ${text}`) > 0 || /^month$/i.test(text)) ? `1 ${text}` : text,
    z
      .string(error)
      .regex(/^(\d+(\.\d+)? *[A-Za-z]+ *)+$/, { ...error, abort: true })
      .refine((text) => !/\d *(M|[Mm]o|[Mm]onths?)$/.test(text), {
        error: ({ input }) =>
          `${quote(input)} is ambiguous: write minutes as 1m and a month in days, as 30d, or for a calendar month resets: monthly`,
        abort: true,
      })
      .refine((text) => parseDuration(text) >= 1 && parseDuration(text) <= MAX_DURATION_MS, error),
  );
}

/** Above 0% and up to 100%. A bare 0.5 or 50 can mean one thing only; a bare 1 cannot. */
export function percent(orZero: boolean = false): z.ZodType<string> {
  const error = expected(`a percentage ${orZero ? 'from 0%' : 'above 0% and'} up to 100%, such as 50%`);
  return z.preprocess(
    (value) => {
      if (typeof value === 'object') return value;
      const match = /^(\d+(?:\.\d+)?|\.\d+) *(%|percent)?$/i.exec(String(value).trim());
      const amount = Number(match?.[1]);
      if (match === null || (amount === 1 && !match[2])) return value;
      return `${match[2] || amount > 1 ? amount : Number((amount * 100).toPrecision(12))}%`;
    },
    z
      .string(error)
      .regex(/^\d+(\.\d+)?%$/, { ...error, abort: true })
      .refine((text) => (orZero || Number.parseFloat(text) > 0) && Number.parseFloat(text) <= 100, error),
  );
}

export function text(
  what: string,
  valid: (text: string) => boolean,
  clean: (text: string) => string = String,
): z.ZodType<string> {
  const error = ({ input }: { input?: unknown }): string => `must be ${what}, not ${quote(input)}`;
  return z.preprocess(
    (value) => (typeof value === 'object' || value === undefined ? value : clean(String(value).trim())),
    z.string({ error }).refine(valid, { error }),
  );
}

/** The body of a refusal. */
export function message(): z.ZodType<string> {
  return text('one line of up to 1000 characters', (line) => /^\P{Cc}{1,1000}$/u.test(line));
}

/** Inside braces, YAML makes a field's name of the end of `1,000` and of the whole of `limit:5`. */
function hintFor(typed: string): string | undefined {
  if (/^\d{3}$/.test(typed)) return 'inside { } a comma ends a number, so write 1000 or 1_000';
  return typed.includes(':') ? 'put a space after the colon' : undefined;
}

/** A mapping with known fields, whose names may be typed in any letter case. */
export function fields<T extends z.ZodRawShape>(shape: T): z.ZodType<z.output<z.ZodObject<T>>> {
  const names = Object.keys(shape);
  const byFold = new Map(names.map((name) => [fold(name), name]));
  const mapping = expected(`a mapping with fields such as ${names.slice(0, 2).join(' and ')}`);
  return z.preprocess(
    (value, context) => {
      if (!isMapping(value)) return value;
      const clean: Record<string, unknown> = {};
      for (const [typed, field] of Object.entries(value)) {
        const name = byFold.get(fold(typed));
        if (name !== undefined && !(name in clean)) {
          if (field !== undefined) clean[name] = field;
          continue;
        }
        const hint = hintFor(typed) ?? `the fields here are ${names.join(', ')}`;
        const message = name ? `repeats ${name}` : `is not a known field; ${hint}`;
        context.issues.push({ code: 'custom', path: [typed], message, input: field });
      }
      return clean;
    },
    z.strictObject(shape, mapping),
  );
}

/** A mapping from names that the user chooses. Left empty, it has no entries. */
export function named<T extends z.ZodType>(
  name: z.ZodString,
  entry: T,
  most: number,
): z.ZodType<Record<string, z.output<T>>> {
  const mapping = expected('a mapping by name');
  return z.preprocess(
    (value, context) => {
      if (!isMapping(value)) return value ?? {};
      // The parser would drop this name silently.
      if (Object.hasOwn(value, '__proto__')) {
        context.issues.push({ code: 'custom', path: ['__proto__'], message: 'is a reserved name', input: value });
      }
      const size = Object.keys(value).length;
      if (size > most) {
        context.issues.push({ code: 'custom', message: `has ${size} entries; the most is ${most}`, input: value });
      }
      return value;
    },
    z.record(name, entry, {
      error: (issue) => (issue.code === 'invalid_key' ? issue.issues[0]?.message : mapping.error(issue)),
    }),
  );
}

/** No colon and no brace, so that a name cannot run into the key beside it in Redis. */
export const ruleName: z.ZodString = z
  .string()
  .regex(/^[A-Za-z0-9_][A-Za-z0-9_./-]{0,127}$/, 'is not a valid name; use up to 128 letters, digits and _ . / -');
