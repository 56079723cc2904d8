import { Composer, type Document, isMap, isNode, isScalar, isSeq, Lexer, LineCounter, type Pair, Parser } from 'yaml';
import { WeirError } from '../../core/error.js';
import { splitOverrides } from '../../core/rules/overrides.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { checkRules } from '../../core/rules/schema/document.js';
import { fold } from '../../core/rules/schema/fields.js';
import { inspect, shallowTokens } from './inspect.js';
import { isHarmless, lenientLexer } from './lenient.js';

/** Without their overrides, the rules travel as one etcd value, which holds 1.5 MiB. */
export const MAX_RULES_BYTES = 1024 * 1024;
/** Of keys and their settings. A client gets all in its first message, which holds 64 MiB. */
export const MAX_OVERRIDE_BYTES = 32 * 1024 * 1024;
export const TOO_MANY_OVERRIDES: string = `the overrides take more than ${MAX_OVERRIDE_BYTES} bytes`;
export const MAX_FILE_BYTES = 40 * 1024 * 1024;
const MAX_REPEATED = 4 * 1024 * 1024;

/** Where the deepest part of `path` that the file has begins. */
function offsetOf(document: Document, path: readonly string[]): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const part of path) {
    if (isSeq(node)) {
      node = node.items[Number(part)];
      if (isNode(node)) offset = node.range?.[0] ?? offset;
      continue;
    }
    if (!isMap(node)) break;
    const names = node.items.map(({ key }) => (isScalar(key) ? String(key.value) : ''));
    const index = names.includes(part) ? names.indexOf(part) : names.map(fold).indexOf(fold(part));
    const pair: Pair | undefined = node.items[index];
    if (pair === undefined || !isScalar(pair.key)) break;
    offset = pair.key.range?.[0] ?? offset;
    node = pair.value;
  }
  return offset;
}

interface Dialect {
  readonly version?: '1.1' | '1.2';
  /** As Go's YAML library: looser syntax, the last of a repeated field, and the first of several documents. */
  readonly lenient?: boolean;
  readonly prepare?: (document: Document) => void;
}

interface Parsed {
  readonly data: unknown;
  /** The file and line of a path, to lead a message. */
  readonly locate: (path: string[]) => string;
}

/** Reads YAML within bounds. Each fault is one line: file, line and cause. */
export function parseYaml(typed: string, file: string, { version = '1.2', lenient, prepare }: Dialect = {}): Parsed {
  const text = typed.replace(/\r\n?/g, '\n');
  const lineCounter = new LineCounter();
  const at = (offset: number): string => `${file}:${Math.max(1, lineCounter.linePos(offset).line)}: `;
  const fault = (offset: number, cause: string): WeirError => new WeirError('invalid-rules', at(offset) + cause);

  // Keys stay as typed, so that an override for 007 is not one for 7. The parser's own search for repeated
  // keys is quadratic.
  const composer = new Composer({ stringKeys: true, uniqueKeys: false, merge: true, version });
  lineCounter.addNewLine(0);
  const [first, second] = composer.compose(
    shallowTokens(lenient ? lenientLexer() : new Lexer(), new Parser(lineCounter.addNewLine), text, fault),
    true,
    text.length,
  );
  const document = first!;
  const error = document.errors.find((each) => !(lenient && isHarmless(each)));
  if (text.includes('\0')) throw fault(0, 'the file is not plain text; save it as UTF-8');
  const pasted = /^ *(?:[\w./-]+: *)?\u00a0/m.exec(text);
  if (pasted) throw fault(pasted.index, 'this line has a no-break space; type a plain space in its place');
  if (error) throw fault(error.pos[0], error.message);
  if (second && !lenient) throw fault(second.range[0], 'more than one YAML document');
  inspect(document, MAX_REPEATED, fault, lenient);
  prepare?.(document);

  let data: unknown;
  try {
    data = document.toJS({ maxAliasCount: -1 }); // `inspect` has bounded them
  } catch (cause) {
    throw fault(0, (cause as Error).message);
  }
  return { data, locate: (path) => at(offsetOf(document, path)) };
}

/** Why these rules are too large to store, if they are. */
export function sizeFault(rules: RulesDocument): string | undefined {
  const { document, tables } = splitOverrides(rules);
  if (Buffer.byteLength(JSON.stringify(document)) > MAX_RULES_BYTES) {
    return `the rules take more than ${MAX_RULES_BYTES} bytes as JSON, without their overrides`;
  }
  let bytes = 0;
  for (const table of tables.values()) for (const [key, text] of table) bytes += Buffer.byteLength(key) + text.length;
  return bytes > MAX_OVERRIDE_BYTES ? TOO_MANY_OVERRIDES : undefined;
}

/** As `checkRules`, and within the size that can be stored. */
export function checkWhole(data: unknown, locate: Parsed['locate'] = () => ''): RulesDocument {
  const rules = checkRules(data, locate);
  const fault = sizeFault(rules);
  if (fault) throw new WeirError('invalid-rules', locate([]) + fault);
  return rules;
}

export function parseRules(typed: string, file: string): RulesDocument {
  return parseDocument(typed, file, checkWhole);
}

export function parseDocument(typed: string, file: string, check: typeof checkRules): RulesDocument {
  const { data, locate } = parseYaml(typed, file);
  // An editor empties a file before it writes it, and that must not remove every rule.
  if (data === null)
    throw new WeirError('invalid-rules', `${locate([])}the file is empty; for no rules, write "limits: {}"`);
  return check(data, locate);
}
