import prettyMs from 'pretty-ms';

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const PLAIN = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

export function compact(value: number): string {
  return COMPACT.format(value);
}

export function amount(value: number): string {
  return (value >= 100_000 ? COMPACT : value < 10 ? SMALL : PLAIN).format(value);
}

export function percent(part: number, whole: number = 1): string {
  return `${amount(whole > 0 ? (100 * part) / whole : 0)}%`;
}

export function counted(count: number, noun: string): string {
  return `${amount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function timeOfDay(ms: number): string {
  return TIME.format(ms);
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** Spells out the characters that would hide in a key or turn its text around. */
export function visible(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (each) => `\\u{${each.codePointAt(0)!.toString(16)}}`);
}

export function span(ms: number): string {
  return prettyMs(ms, { unitCount: 2, secondsDecimalDigits: ms < 10_000 ? 1 : 0 });
}

export function exact(count: number): string {
  return PLAIN.format(count);
}

const LONGEST_WHOLE = 44;
const KEPT_AT_ENDS = 12;
const KEPT_AROUND = 6;

/** Leaves out the middle of a long text, but for the places where it first differs from each of `others`. */
export function shortened(text: string, others: readonly string[]): string {
  const letters = [...text];
  if (letters.length <= LONGEST_WHOLE) return text;
  const forks = others
    .filter((other) => other !== text)
    .map((other) => {
      const theirs = [...other];
      return letters.findIndex((letter, i) => letter !== theirs[i]);
    });
  // Where one only adds to the other, their ends may be alike.
  if (forks.includes(-1)) return text;
  const isKept = (i: number): boolean =>
    i < KEPT_AT_ENDS || i >= letters.length - KEPT_AT_ENDS || forks.some((fork) => Math.abs(i - fork) <= KEPT_AROUND);
  return letters.map((letter, i) => (isKept(i) ? letter : isKept(i - 1) ? '…' : '')).join('');
}
