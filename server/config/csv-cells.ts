// A spreadsheet saves a cell as it shows it. These give the form that the rules take, or else the cell as it is.

const YEAR_FIRST = /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$/;
const YEAR_LAST = /^(\d\d?)[-/.](\d\d?)[-/.](\d{4})$/;
const MONTHS = 12;

/** Takes off what a cell's number format adds: other marks between thousands, and decimals that are all zero. */
export function plainCount(cell: string): string {
  const whole = cell.replace(/[.,]00?$/, '').replace(/[\u00a0\u202f'\u2019]/g, ' ');
  // 1.000 could be one, so the schema refuses it. 1.000.000 could not.
  return /^\d{1,3}(\.\d{3}){2,}$|^\d{1,3}(\.\d{3})+,00?$/.test(cell) ? whole.replaceAll('.', '') : whole;
}

/** Whether day or month comes first is told by the whole column. Where it cannot be, the schema refuses the date. */
export function dateReader(column: readonly string[]): (cell: string) => string {
  const dates = column.map((cell) => YEAR_LAST.exec(cell)).filter((date) => date !== null);
  const dayFirst = dates.some(([text, first]) => Number(first) > MONTHS || text.includes('.'));
  const monthFirst = dates.some(([, , second]) => Number(second) > MONTHS);
  const iso = (...parts: (string | undefined)[]): string => parts.map((part) => part!.padStart(2, '0')).join('-');
  return (cell) => {
    const plain = YEAR_FIRST.exec(cell);
    if (plain) return iso(...plain.slice(1));
    const [, first, second, year] = YEAR_LAST.exec(cell) ?? [];
    if (year === undefined || (dayFirst === monthFirst && Number(first) !== Number(second))) return cell;
    return dayFirst ? iso(year, second, first) : iso(year, first, second);
  };
}

/** Takes a plan's name in another letter case, if that fits only one plan. */
export function planReader(plans: readonly string[]): (cell: string) => string {
  const byLowerCase = new Map<string, string | undefined>();
  for (const plan of plans) byLowerCase.set(plan.toLowerCase(), byLowerCase.has(plan.toLowerCase()) ? undefined : plan);
  return (cell) => byLowerCase.get(cell.toLowerCase()) ?? cell;
}
