import { checkOptionNames, isMapping } from '../../core/input.js';
import type { Check } from './limiter.js';

const FIELDS: readonly (keyof Check)[] = ['rule', 'key', 'cost'];

/** Throws on a misspelt field. What is no check at all is left to the limiter. */
export function checkFieldNames(checks: readonly Check[]): void {
  for (const check of checks) if (isMapping(check)) checkOptionNames(check, FIELDS, 'a field of a check');
}
