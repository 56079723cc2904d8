import { createHash } from 'node:crypto';

/** In base64url, cut to `length` characters if that is given. Stored names and records depend on this form. */
export function sha256(text: string, length?: number): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, length);
}
