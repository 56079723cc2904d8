// How descriptors are named as rules and keys. Counters are stored under these names, so they must not change.
import { createHash } from 'node:crypto';
import type { Entry } from '../../../proto/gen/envoy/service/ratelimit/v3/rls.js';

export { ROOT } from './readable.js';

const LONGEST = 200;

function bounded(text: string, kept: number): string {
  return text.length <= LONGEST
    ? text
    : `${text.slice(0, kept)}#${createHash('sha256').update(text).digest('base64url')}`;
}

/** Holds no colon and no brace, as Redis names require. */
export function ruleNameOf(parent: string, part: string): string {
  const escaped = part.replace(/[^\w.*-]+/g, (run) => Buffer.from(run).toString('hex').replace(/../g, '%$&'));
  return bounded(`${parent}/${escaped}`, 128);
}

/** One more value of a key. Each bears its length, so that no two lists of values give one key. */
export function withValue(key: string, value: string): string {
  return `${key}${value.length}:${value}`;
}

/** A digest starts with #, and no other key does. */
export function boundedKey(key: string): string {
  return bounded(key, 0);
}

export function keyOfEntries(entries: readonly Entry[]): string {
  let key = '';
  for (const entry of entries) key = withValue(withValue(key, entry.key), entry.value);
  return boundedKey(key);
}
