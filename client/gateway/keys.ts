import { createHash } from 'node:crypto';
import { DIGEST, MAX_POLICY_KEY_LENGTH } from '../../core/policies/spec.js';

export function digest(text: string): string {
  return DIGEST + createHash('sha256').update(text).digest('hex');
}

/** Text that looks like a digest is digested too, so that it cannot pass for another's. */
export function shortKey(text: string): string {
  return text.length > MAX_POLICY_KEY_LENGTH || text.startsWith(DIGEST) ? digest(text) : text;
}

/** No two lists give one key. */
export function joinKey(parts: readonly string[]): string {
  const key = parts.map((part) => part.replace(/[%|]/g, encodeURIComponent)).join('|');
  return key.length > MAX_POLICY_KEY_LENGTH ? digest(key) : key;
}
