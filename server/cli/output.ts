// Keys, names and messages come from other people, so none may reach the terminal as a control character.
import prettyMs from 'pretty-ms';
import { readableKey } from '../config/envoy/readable.js';

/** Escapes as JSON and double-quoted YAML do. Line ends stay. */
export function printable(text: string): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(/(?!\n)[\p{C}\p{Zl}\p{Zp}]/gu, (char) => char.split('').map(escaped).join(''));
}

/** Text that must stay on its line. */
export function inline(text: string): string {
  return printable(text).replaceAll('\n', '\\n');
}

/** A key, in quotes unless it is one plain word. */
export function shown(key: string): string {
  return /^\w[\w.:/@-]*$/.test(key) ? key : printable(JSON.stringify(key));
}

/** A limit's key. Envoy's read as they were sent. */
export function shownKey(rule: string, key: string): string {
  const readable = readableKey(rule, key);
  return readable === key ? shown(key) : inline(readable);
}

export function span(ms: number): string {
  return prettyMs(ms, { unitCount: 2, secondsDecimalDigits: 0 });
}

/** Prints `data` under --json, and otherwise the text for people. */
export function print({ json }: { json?: boolean }, data: unknown, text: () => string): void {
  console.log(printable(json ? JSON.stringify(data, null, 2) : text()));
}

export function warn(text: string): void {
  console.error(printable(text));
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
