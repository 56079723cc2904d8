import { quote, unknownRule, WeirError } from '../error.js';
import { matchesAny } from '../text/pattern.js';
import type { RulesDocument } from './rules.js';

/** Rules as they are pushed. A limited token gets only its own, and is told which names those can have. */
export interface PushedDocument extends RulesDocument {
  token?: { readonly name: string; readonly use: readonly string[] };
}

export function tokenRefusal(token: string, what: string): WeirError {
  return new WeirError('permission-denied', `the token ${token} may not ${what}`);
}

/** The error for a name that a client's rules lack. */
export function missingRule({ token }: PushedDocument, name: unknown, kind?: string): WeirError {
  const outside = token && typeof name === 'string' && !matchesAny(token.use, name);
  return outside ? tokenRefusal(token.name, `use ${quote(name)}`) : unknownRule(name, kind);
}
