// YAML that breaks the standard, but that Go's library reads, and so envoyproxy/ratelimit does.
import { Lexer, type YAMLError } from 'yaml';

/** The lexer has no option for this. `indentNext` is the least indentation that it takes on a continued line. */
interface Internals {
  indentNext: number;
  parseFlowCollection(): Generator<string, unknown>;
  parseQuotedScalar(): Generator<string, unknown>;
}

/** Within brackets or quotes, a line may have any indentation. */
export function lenientLexer(): Lexer {
  const lexer = new Lexer();
  const internals = lexer as unknown as Internals;
  for (const method of ['parseFlowCollection', 'parseQuotedScalar'] as const) {
    const strict = internals[method];
    internals[method] = function* (): Generator<string, unknown> {
      const { indentNext } = internals;
      internals.indentNext = 0;
      const next = yield* strict.call(lexer);
      internals.indentNext = indentNext;
      return next;
    };
  }
  return lexer;
}

/** A comment with no space before it. The parser has still read it as a comment. */
export function isHarmless({ code, message }: YAMLError): boolean {
  return code === 'MISSING_CHAR' && message.startsWith('Comments must be separated');
}
