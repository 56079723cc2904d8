// A list of usage as text, a page at a time.
import { stringify } from 'csv-stringify/sync';
import type { KeyUsage } from '../../proto/gen/weir/v1/admin.js';
import { printable, shownKey } from './output.js';

export interface UsageFormat {
  page(usage: readonly KeyUsage[], first: boolean): string;
  end(empty: boolean): string;
}

const COLUMNS = ['key', 'used', 'limit', 'start', 'end'];
const WIDEST_KEY = 48;
const MONTH = 'jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec';
/** What a spreadsheet may take for a formula, a number, a date or a truth value. Only a letter is a safe start. */
const NOT_TEXT = new RegExp(`^(\\P{L}|(true|false)\\s*$|(${MONTH})[a-z]*[\\s./-]*\\d)`, 'iu');

/** Keys share few periods. */
const times = new Map<number, string | null>([[0, null]]);

function timeOf(ms: number): string | null {
  if (!times.has(ms)) times.set(ms, new Date(ms).toISOString().replace('.000', ''));
  return times.get(ms)!;
}

export function asCsv(): UsageFormat {
  const heading = stringify([COLUMNS]);
  const cells = ({ key, used, limit, periodStart, periodEnd }: KeyUsage): unknown[] => [
    NOT_TEXT.test(key) ? `'${key}` : key,
    used,
    limit,
    timeOf(periodStart),
    timeOf(periodEnd),
  ];
  return {
    // Some spreadsheets also split at these.
    page: (usage, first) => (first ? heading : '') + stringify(usage.map(cells), { quoted_match: /[;\s]/ }),
    end: (empty) => (empty ? heading : ''),
  };
}

export function asJson(): UsageFormat {
  const line = ({ key, used, limit, periodStart, periodEnd }: KeyUsage): string =>
    `\n  ${printable(JSON.stringify({ key, used, limit, start: timeOf(periodStart), end: timeOf(periodEnd) }))}`;
  return {
    page: (usage, first) => (first ? '[' : ',') + usage.map(line).join(),
    end: (empty) => (empty ? '[]\n' : '\n]\n'),
  };
}

/** The first page sets the widths of the columns. */
export function asTable(rule: string): UsageFormat {
  let widths: number[] = [];
  const cells = ({ key, used, limit, periodStart, periodEnd }: KeyUsage): string[] => [
    shownKey(rule, key),
    `${used}`,
    `${limit}`,
    ...(periodEnd > 0 ? [timeOf(periodStart)!, timeOf(periodEnd)!] : []),
  ];
  const line = (row: string[]): string => row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join('  ');
  return {
    page(usage, first): string {
      const rows = usage.map(cells);
      if (first) {
        rows.unshift(COLUMNS.slice(0, rows[0]!.length).map((name) => name.toUpperCase()));
        widths = rows[0]!.map((_, i) => Math.min(WIDEST_KEY, Math.max(...rows.map((row) => row[i]?.length ?? 0))));
      }
      return rows.map((row) => `${line(row).trimEnd()}\n`).join('');
    },
    end: (empty) => (empty ? 'No key has any usage.\n' : ''),
  };
}
