// The format of the access file. No message repeats a digest's text, which may be a secret pasted by mistake.
import { CST, Lexer } from 'yaml';
import { z } from 'zod';
import { WeirError } from '../../core/error.js';
import { listOf } from '../../core/policies/spec.js';
import { checkAgainst } from '../../core/rules/schema/document.js';
import { fields, named, ruleName } from '../../core/rules/schema/fields.js';
import { parseYaml } from '../config/parse.js';
import { Grant, RIGHTS } from './grant.js';

const MAX_TOKENS = 1000;
const MAX_PATTERNS = 100;
const PATTERN = /^[\w./*@%-]{1,200}$/;
const NOT_A_DIGEST = `must be the token's SHA-256 in hex, never the token: use "weir token", or "printf %s TOKEN | sha256sum"`;
const NOT_A_PATTERN = 'must be a name, in which * stands for any text, such as payments/*';

/** A list, which may be typed as its one item, or as text with commas. */
function list(item: z.ZodType<string>): z.ZodType<string[]> {
  const items = (value: unknown): unknown[] =>
    listOf(value ?? undefined).flatMap((each): unknown[] =>
      typeof each === 'object' ? [each] : `${each}`.split(',').map((text) => text.trim()),
    );
  return z.preprocess(items, z.array(item).max(MAX_PATTERNS, `has more than ${MAX_PATTERNS} items`));
}

const digest = z
  .string(NOT_A_DIGEST)
  .transform((text) => text.toLowerCase().replace(/^sha256: *| +-$/g, ''))
  .pipe(z.string().regex(/^[\da-f]{64}$/, NOT_A_DIGEST));
const patterns = list(z.string(NOT_A_PATTERN).regex(PATTERN, NOT_A_PATTERN)).optional();

const token = fields({
  sha256: list(digest)
    .refine((all) => all.length > 0, 'is missing; "weir token" makes a token and its entry')
    .refine((all) => all.length <= 2, 'holds one digest, or two while a token is changed'),
  use: patterns,
  read: patterns,
  edit: patterns,
}).refine((entry) => RIGHTS.some((right) => entry[right]?.length), `needs patterns under ${RIGHTS.join(', ')}`);

const schema = fields({ tokens: named(ruleName, token, MAX_TOKENS) });

/** The grants by digest. `taken` are the digests of the client and admin tokens. */
export function checkTokens(
  data: unknown,
  taken: readonly string[] = [],
  locate: (path: string[]) => string = () => '',
): Map<string, Grant> {
  const grants = new Map<string, Grant>();
  for (const [name, entry] of Object.entries(checkAgainst(schema, data, locate).tokens)) {
    const grant = new Grant(name, entry);
    for (const each of new Set(entry.sha256)) {
      const other = taken.includes(each) ? 'a client or admin token' : grants.get(each)?.token;
      const where = `${locate(['tokens', name, 'sha256'])}tokens.${name}.sha256`;
      if (other) throw new WeirError('invalid-rules', `${where} is also that of ${other}; each needs its own secret`);
      grants.set(each, grant);
    }
  }
  return grants;
}

/** YAML would take a bare `*` or `*-eu` for an alias, and refuse `@envoy/shop/*`. A true alias starts with a letter. */
function withQuotes(text: string): string {
  // The lexer adds these marks to the text.
  const pieces = [...new Lexer().lex(text)].filter(
    (piece) => ![CST.DOCUMENT, CST.FLOW_END, CST.SCALAR].includes(piece),
  );
  return pieces.map((piece) => (/^(\*(?![a-z])|@)[\w./*@%, -]*$/i.test(piece) ? `'${piece}'` : piece)).join('');
}

export function parseTokens(text: string, file: string, taken: readonly string[]): Map<string, Grant> {
  const { data, locate } = parseYaml(withQuotes(text), file);
  // An editor empties a file before it writes it, and that must not revoke every token.
  if (data === null)
    throw new WeirError('invalid-rules', `${locate([])}the file is empty; for no tokens, write "tokens: {}"`);
  if (typeof data !== 'object' || Array.isArray(data))
    throw new WeirError('invalid-rules', `${locate([])}the file must start with "tokens:"`);
  return checkTokens(data, taken, locate);
}
