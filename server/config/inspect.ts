// What YAML lets through and a rules file must not: repeats, ambiguous numbers and boundless expansion.
import {
  type CST,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  type Lexer,
  type Node,
  type Parser,
  visit,
  type YAMLMap,
} from 'yaml';
import { quote } from '../../core/error.js';

const MAX_DEPTH = 64;
/** The parser searches them all for each alias. */
const MAX_REFERENCES = 10_000;

export type Fault = (offset: number, cause: string) => Error;

const startOf = (node: Node): number => node.range?.[0] ?? 0;

/** Stops at too deep a nesting as it is read: the parser would go on until the stack or the heap ran out. */
export function* shallowTokens(lexer: Lexer, parser: Parser, text: string, fault: Fault): Generator<CST.Token> {
  for (const lexeme of lexer.lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document, and a scalar at its top.
    if (parser.stack.length > MAX_DEPTH + 2) throw fault(parser.offset, `nested more than ${MAX_DEPTH} deep`);
  }
  yield* parser.end();
}

function inspectKeys(map: YAMLMap, fault: Fault): void {
  const seen = new Set<unknown>();
  for (const { key } of map.items) {
    if (!isScalar(key)) continue;
    if (seen.has(key.value)) throw fault(startOf(key), `${quote(key.value)} is given twice`);
    seen.add(key.value);
    // Such a key would never match the one that callers send.
    if (key.source?.includes('\ufffd'))
      throw fault(startOf(key), `${quote(key.value)} is garbled; save the file as UTF-8`);
  }
}

/** Throws at the first fault. Aliases may repeat up to `maxRepeated` characters of the file in all. */
export function inspect(document: Document, maxRepeated: number, fault: Fault, anyKeys: boolean = false): void {
  const sizes = new Map<string, number>();
  let references = 0;
  let repeated = 0;
  visit(document, {
    Node: (_, node, path) => {
      const start = startOf(node);
      if ((node.anchor || isAlias(node)) && ++references > MAX_REFERENCES) {
        throw fault(start, `more than ${MAX_REFERENCES} anchors and aliases`);
      }
      if (node.anchor) sizes.set(node.anchor, (node.range?.[1] ?? start) - start);
      if (isMap(node) && !anyKeys) inspectKeys(node, fault);
      // 1.000 is one to YAML and a thousand in much of the world. As text, the schema refuses it.
      if (isScalar(node) && /^\d{1,3}\.\d{3}$/.test(node.source ?? '')) node.value = node.source;
      if (!isAlias(node)) return;
      const size = sizes.get(node.source);
      if (size === undefined) throw fault(start, `no anchor ${quote(node.source)} comes before this alias`);
      repeated += size;
      if (repeated > maxRepeated) throw fault(start, `aliases repeat more than ${maxRepeated} characters`);
      for (const outer of path) {
        if (isNode(outer) && outer.anchor) sizes.set(outer.anchor, sizes.get(outer.anchor)! + size);
      }
    },
  });
}
