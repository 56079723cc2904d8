// What the live and the past view of `weir top` both print.
import { readableKey } from '../config/envoy/readable.js';
import { shown } from './output.js';

const KEY_WIDTH = 44;
const BARS = ' ▁▂▃▄▅▆▇█';

export const figure = (value: number): string =>
  value.toLocaleString('en-US', { maximumFractionDigits: value < 10 ? 1 : 0 });
export const percent = (part: number): string => `${(100 * part || 0).toFixed(1)}%`;

/** A long key loses its middle, since keys often differ only at the end. */
export function keyCell(rule: string, key: string): string {
  const letters = [...shown(readableKey(rule, key))];
  if (letters.length > KEY_WIDTH) letters.splice(KEY_WIDTH / 2 - 1, letters.length - KEY_WIDTH + 1, '…');
  return letters.join('');
}

export function trend(counts: readonly number[]): string {
  const peak = Math.max(1, ...counts);
  return counts.map((count) => BARS[Math.ceil((count / peak) * (BARS.length - 1))]).join('');
}
