import { z } from 'zod';
import { invalid } from '../../core/input.js';

const schema: z.ZodType<PageToken> = z.strictObject({
  rule: z.string(),
  previous: z.boolean(),
  at: z.number(),
  part: z.int().min(0),
  cursor: z.string().regex(/^\d{1,20}$/),
  spread: z.string(),
  process: z.string(),
  tail: z.array(z.string()).max(1000),
});

/** Where a list of usage goes on. It holds all that is known of the list, so any node can give the next page. */
export interface PageToken {
  rule: string;
  previous: boolean;
  /** When the list began, on the store's clock. This picks the period of every page. */
  at: number;
  part: number;
  cursor: string;
  /** Digests of the store's `Layout`. */
  spread: string;
  process: string;
  /** Digests of the keys that were listed last. */
  tail: string[];
}

export function encodeToken(token: PageToken): string {
  return Buffer.from(JSON.stringify(token)).toString('base64url');
}

export function decodeToken(text: string): PageToken {
  try {
    return schema.parse(JSON.parse(Buffer.from(text, 'base64url').toString()));
  } catch {
    throw invalid('page_token must be empty, or the next_page_token of the page before');
  }
}
