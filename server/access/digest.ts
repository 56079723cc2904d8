import { createHash } from 'node:crypto';

/** All that a node keeps of a token. */
export function digestOf(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}
