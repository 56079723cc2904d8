import ms from 'ms';

const PART = /(\d+(?:\.\d+)?) *([a-z]+) */giy;

/** Milliseconds in `250ms`, `1h30m` or `1 minute`; NaN for anything else, a bare number included. */
export function parseDuration(text: string): number {
  let total = 0;
  let read = 0;
  for (const [part, amount, unit] of text.matchAll(PART)) {
    total += ms(`${amount}${unit}` as ms.StringValue) ?? Number.NaN;
    read += part.length;
  }
  return read > 0 && read === text.length ? total : Number.NaN;
}
