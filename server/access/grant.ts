import { quote, type WeirError } from '../../core/error.js';
import { tokenRefusal } from '../../core/rules/missing.js';
import { matchesAny } from '../../core/text/pattern.js';

export const RIGHTS = ['use', 'read', 'edit'] as const;
export type Right = (typeof RIGHTS)[number];

/** What one token of the access file may do, and on which names. */
export class Grant {
  readonly patterns: Readonly<Record<Right, readonly string[]>>;

  constructor(
    readonly token: string,
    { use = [], read = [], edit = [] }: Partial<Record<Right, readonly string[] | undefined>>,
  ) {
    this.patterns = { use, read: [...read, ...edit], edit };
  }

  may(right: Right, name: string): boolean {
    return matchesAny(this.patterns[right], name);
  }

  /** The error is the same whether or not the name exists. */
  demand(right: Right, name: string): void {
    if (!this.may(right, name)) throw this.refusal(`${right} ${quote(name)}`);
  }

  refusal(what: string): WeirError {
    return tokenRefusal(this.token, what);
  }
}
