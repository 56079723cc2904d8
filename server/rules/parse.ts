import { type Document, isMap, isScalar, LineCounter, type Pair, parseDocument, visit } from 'yaml';
import { quote, WeirError } from '../../core/error.js';
import type { RulesDocument } from '../../core/rules.js';
import { checkRules } from '../../core/schema/document.js';
import { fold } from '../../core/schema/fields.js';

/** The rules travel as one etcd value, which holds 1.5 MiB. */
export const MAX_RULES_BYTES = 1024 * 1024;
export const MAX_FILE_BYTES = 4 * MAX_RULES_BYTES;
const MAX_DEPTH = 64;

/** Where the deepest part of `path` that the file has begins. */
function offsetOf(document: Document, path: readonly string[]): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const part of path) {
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

/** Reads the text of a rules file. Each fault is one line: file, line and cause. */
export function parseRules(text: string, file: string): RulesDocument {
  const lineCounter = new LineCounter();
  const at = (offset: number): string => `${file}:${Math.max(1, lineCounter.linePos(offset).line)}: `;
  const fault = (offset: number, cause: string): WeirError => new WeirError('invalid-rules', at(offset) + cause);

  // Keys stay as typed, so that an override for 007 is not one for 7. The parser's own search for repeated
  // keys is quadratic.
  const document = parseDocument(text, {
    lineCounter,
    stringKeys: true,
    uniqueKeys: false,
    merge: true,
    prettyErrors: false,
  });
  const [error] = document.errors;
  if (error) throw fault(error.pos[0], error.message);
  visit(document, {
    Collection: (_, node, path) => {
      if (path.length > 2 * MAX_DEPTH) throw fault(node.range?.[0] ?? 0, `nested more than ${MAX_DEPTH} deep`);
      if (!isMap(node)) return;
      const seen = new Set<unknown>();
      for (const { key } of node.items) {
        if (!isScalar(key)) continue;
        if (seen.has(key.value)) throw fault(key.range?.[0] ?? 0, `${quote(key.value)} is given twice`);
        seen.add(key.value);
      }
    },
  });

  let data: unknown;
  try {
    data = document.toJS({ maxAliasCount: 10_000 });
  } catch (cause) {
    throw fault(0, (cause as Error).message);
  }
  // An editor empties a file before it writes it, and that must not remove every rule.
  if (data === null) throw fault(0, 'the file is empty; for no rules, write "limits: {}"');
  const rules = checkRules(data, (path) => at(offsetOf(document, path)));
  if (Buffer.byteLength(JSON.stringify(rules)) > MAX_RULES_BYTES) {
    throw fault(0, `the rules take more than ${MAX_RULES_BYTES} bytes as JSON`);
  }
  return rules;
}
