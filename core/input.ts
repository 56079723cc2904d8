import { quote, WeirError } from './error.js';

export const MAX_KEY_LENGTH = 1024;
export const MAX_CHECKS = 64;
/** Checks, renewals or settlements in one message. */
export const MAX_BATCH = 1024;
/** Sums of such counts stay exact in a double. */
export const MAX_COUNT = 1e12;
/** Below what a timer can hold. */
export const MAX_WAIT_MS = 24 * 3_600_000;

export function invalid(message: string): WeirError {
  return new WeirError('invalid-argument', message);
}

export function checkKey(key: string, name: string = 'key'): void {
  if (typeof key !== 'string') throw invalid(`${name} must be a string, not ${quote(key)}`);
  if (key.length > MAX_KEY_LENGTH) {
    throw invalid(`${name} has ${key.length} characters; the most is ${MAX_KEY_LENGTH}`);
  }
}

export function checkCount(value: number, name: string): void {
  if (!(Number.isInteger(value) && value >= 0 && value <= MAX_COUNT)) {
    throw invalid(`${name} must be a whole number from 0 to ${MAX_COUNT}, not ${quote(value)}`);
  }
}

export function checkAmount(value: number, name: string, most: number = Number.MAX_SAFE_INTEGER): void {
  if (!(typeof value === 'number' && value >= 0 && value <= most)) {
    throw invalid(`${name} must be a number from 0 to ${most}, not ${quote(value)}`);
  }
}

export function checkFunction(value: unknown, name: string): void {
  if (typeof value !== 'function') throw invalid(`${name} must be a function, not ${quote(value)}`);
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A misspelt option would leave a caller with less of a limit than its author meant. `kind` names the object. */
export function checkOptionNames(options: unknown, names: readonly string[], kind: string = 'an option'): void {
  if (options === undefined || options === null) return;
  if (!isMapping(options))
    throw invalid(`options go in an object, such as { ${names[0]}: ... }, not ${quote(options)}`);
  for (const name in options) {
    if (!names.includes(name)) throw invalid(`${quote(name)} is not ${kind} here; there are ${names.join(', ')}`);
  }
}

export function checkLength(length: number, name: string, most: number): void {
  if (length > most) throw invalid(`${length} ${name} in one request; the most is ${most}`);
}
