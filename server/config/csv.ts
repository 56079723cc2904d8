// Overrides from a CSV file, as spreadsheets save one: a column for the key, and one for each field.
import { type CsvError, parse } from 'csv-parse/sync';
import { quote, WeirError } from '../../core/error.js';
import { FIELD_LIST } from '../../core/limits/fields.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { fold } from '../../core/rules/schema/fields.js';
import { dateReader, plainCount, planReader } from './csv-cells.js';
import { checkOverrides, type GivenOverride } from './override-edits.js';
import type { Row } from './tables.js';

const DELIMITERS = [',', ';', '\t', '|'];
const COLUMNS = ['key', 'plan', 'anchor', ...FIELD_LIST.map(([name]) => name)];
const COUNTS: readonly string[] = FIELD_LIST.filter(([, { kind }]) => kind === 'count').map(([name]) => name);
/** A title may stand above the headings. */
const HEADING_LINES = 20;
/** What a spreadsheet makes of a long number, whose last digits are then lost. */
const ROUNDED = /^\d[.,]\d+E\+\d+$/;
const SUMS = /^(grand )?total:?$/i;
const FORMULA_ERROR = /^#(N\/A|REF!|VALUE!|NAME\?|DIV\/0!|NUM!)$/;

interface Line {
  readonly cells: string[];
  readonly line: number;
}

function linesOf(text: string, delimiter: string): Line[] {
  const lines: Line[] = [];
  let last = 0;
  const on_record = (cells: string[], { lines: end }: { lines: number }): null => {
    lines.push({ cells: cells.map((cell) => cell.trim()), line: last + 1 });
    last = end;
    return null;
  };
  try {
    parse(text, { delimiter, trim: delimiter !== '\t', relax_column_count: true, on_record });
  } catch (error) {
    throw Object.assign(error as CsvError, { lines: last + 1 });
  }
  return lines;
}

/** The first line that has the heading `key`, and the delimiter by which it has. */
function findHeadings(text: string): { above: number; delimiter: string } | undefined {
  for (const [above, line] of text.split('\n', HEADING_LINES).entries()) {
    const delimiter = DELIMITERS.find((each) => line.split(each).some((cell) => /^\s*"?\s*key\s*"?\s*$/i.test(cell)));
    if (delimiter) return { above, delimiter };
  }
  return undefined;
}

/** A blank cell leaves its field to the rule, and a row with only a key removes that key's override. */
export function readOverridesCsv(typed: string, file: string, context: RulesDocument, rule: string): Row[] {
  const fault = (line: number, cause: string): WeirError => new WeirError('invalid-rules', `${file}:${line}: ${cause}`);
  const text = typed.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
  const garbled = text.search(/[\0\ufffd]/);
  if (garbled >= 0) throw fault(text.slice(0, garbled).split('\n').length, 'garbled text; save the file as CSV UTF-8');
  const found = findHeadings(text);
  if (found === undefined) throw fault(1, 'no column is headed key; begin the file with a line such as key,plan');

  let lines: Line[];
  try {
    // The lines above are blanked, and so keep their numbers.
    const table = text.replace(new RegExp(`^(?:[^\n]*\n){${found.above}}`), '\n'.repeat(found.above));
    lines = linesOf(table, found.delimiter).filter(({ cells }) => cells.some(Boolean));
  } catch (error) {
    throw fault((error as { lines: number }).lines, 'a quotation mark is out of place; within quotes, write it twice');
  }
  const headings = lines.shift()!;
  const columns = headings.cells.map((cell, i, all) => {
    if (cell.startsWith('#')) return null;
    const name = COLUMNS.find((each) => fold(each) === fold(cell));
    if (cell && !name)
      throw fault(
        headings.line,
        `${quote(cell)} is no column; put # before it to pass it over, or use ${COLUMNS.join(', ')}`,
      );
    if (name && all.findIndex((each) => fold(each) === fold(cell)) < i)
      throw fault(headings.line, `${name} is given twice`);
    return name;
  });
  if (columns.filter(Boolean).length < 2) throw fault(headings.line, 'add a column for a field, such as plan or limit');
  if (lines.length === 0) throw fault(headings.line, 'no rows follow the headings');

  const readers: Record<string, (cell: string) => string> = {
    ...Object.fromEntries(COUNTS.map((name) => [name, plainCount])),
    anchor: dateReader(lines.map(({ cells }) => cells[columns.indexOf('anchor')] ?? '')),
    plan: planReader(Object.keys(context.limits![rule]!.plans ?? {})),
  };
  const last = lines.at(-1)!;
  if (SUMS.test(last.cells[columns.indexOf('key')] ?? '')) {
    throw fault(last.line, 'this looks like a row of sums; remove it, or move it up if it is a key');
  }
  const byKey = new Map<string, { line: number; spec: Record<string, string> | undefined }>();
  for (const { cells, line } of lines) {
    const fields: Record<string, string> = {};
    for (const [i, cell] of cells.entries()) {
      const name = columns[i];
      if (cell === '' || name === null) continue;
      if (name === undefined) throw fault(line, `${quote(cell)} has no heading; put "1,000" and the like in quotes`);
      fields[name] = readers[name]?.(cell) ?? cell;
    }
    const { key, ...rest } = fields;
    if (key === undefined) throw fault(line, 'the key is blank');
    if (ROUNDED.test(key) || FORMULA_ERROR.test(key)) {
      throw fault(line, `the spreadsheet has put ${quote(key)} in place of a key; keep that column as text`);
    }
    const spec = Object.keys(rest).length > 0 ? rest : undefined;
    const earlier = byKey.get(key);
    if (earlier === undefined) byKey.set(key, { line, spec });
    else if (JSON.stringify(earlier.spec) !== JSON.stringify(spec)) {
      throw fault(line, `${quote(key)} is also on line ${earlier.line}, with other settings`);
    }
  }
  const given = [...byKey].map(([key, { spec }]): GivenOverride => [key, spec]);
  return checkOverrides(context, rule, given, ([, , , key = '']) => {
    const line = byKey.get(key)?.line;
    return line ? `${file}:${line}: ` : `${file}: `;
  });
}
