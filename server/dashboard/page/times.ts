import { timeOfDay } from './format.js';

const MINUTE = new Intl.DateTimeFormat(undefined, { timeStyle: 'short', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

function isSameDay(a: number, b: number): boolean {
  return new Date(a).toDateString() === new Date(b).toDateString();
}

function dayUnless(ms: number, known: number): string {
  return isSameDay(ms, known) ? '' : `${DAY.format(ms)} `;
}

/** To the second, with its day unless that is today. */
export function moment(ms: number): string {
  return dayUnless(ms, Date.now()) + timeOfDay(ms);
}

/** To the minute, with its day unless that is today. */
export function minute(ms: number): string {
  return dayUnless(ms, Date.now()) + MINUTE.format(ms);
}

export function period(sinceMs: number, untilMs: number): string {
  return `${minute(sinceMs)} to ${dayUnless(untilMs, sinceMs)}${MINUTE.format(untilMs)}`;
}
