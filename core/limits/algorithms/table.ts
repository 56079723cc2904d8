import type { Traits } from '../counter.js';
import { leakyBucket, tokenBucket } from './bucket.js';
import { calendarQuota } from './quota.js';
import { fixedWindow, slidingLog, slidingWindow } from './window.js';

/** Every algorithm, by its name in the rules file. Other code asks for a trait, and never compares names. */
export const TRAITS = {
  'token-bucket': tokenBucket,
  'leaky-bucket': leakyBucket,
  'fixed-window': fixedWindow,
  'sliding-window': slidingWindow,
  'sliding-log': slidingLog,
  calendar: calendarQuota,
} satisfies Record<string, Traits>;

export type Algorithm = keyof typeof TRAITS;
/** Those that a rule can name. The calendar comes with `resets`. */
export const ALGORITHMS = Object.keys(TRAITS).filter((name) => name !== 'calendar') as readonly Exclude<
  Algorithm,
  'calendar'
>[];

const BY_NUMBER: Traits[] = [];
for (const traits of Object.values(TRAITS)) BY_NUMBER[traits.number] = traits;

/** Undefined for a number that only a newer version stores. */
export function algorithmNumbered(number: number): Traits | undefined {
  return BY_NUMBER[number];
}
