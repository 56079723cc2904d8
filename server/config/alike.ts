// The order of a mapping's entries means nothing in the rules, except in a limit's `priorities`.
import { isDeepStrictEqual } from 'node:util';
import { isMapping } from '../../core/input.js';

/** `name` is the field that holds `value`. A rule, a plan or a key may be named `priorities` too. */
export function isOrdered(name: string, value: unknown): boolean {
  return (
    name === 'priorities' && isMapping(value) && Object.values(value).every((share) => /^[\d.]+%$/.test(`${share}`))
  );
}

/** For two values that are deeply equal. */
function inSameOrder(a: unknown, b: unknown, name: string): boolean {
  if (a === b || !isMapping(a) || !isMapping(b)) return true;
  if (isOrdered(name, a)) return isDeepStrictEqual(Object.keys(a), Object.keys(b));
  return Object.keys(a).every((field) => inSameOrder(a[field], b[field], field));
}

/** Whether two versions of the rules, or of a part of them, mean the same. `name` is the field that holds them. */
export function alike(a: unknown, b: unknown, name: string = ''): boolean {
  return isDeepStrictEqual(a, b) && inSameOrder(a, b, name);
}
