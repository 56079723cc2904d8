import type { Tally } from './caller.js';

const COLUMNS = 'second  offered  admitted  local';
const GREEN = '\x1b[32m';
const RED = '\x1b[31m';
const RESET = '\x1b[0m';

function sum(tallies: readonly Tally[], field: keyof Tally): number {
  return tallies.reduce((total, tally) => total + tally[field], 0);
}

/** One row a second. A terminal gets bars; a pipe gets each client's numbers. */
export class Chart {
  private readonly terminal = process.stdout.isTTY === true;
  private readonly coloured = this.terminal && process.stdout.hasColors();
  private readonly width = Math.max(10, Math.min(60, (process.stdout.columns || 80) - COLUMNS.length - 3));
  private second = 0;

  /** `most` is the rate that fills a bar. */
  constructor(
    private readonly limit: number,
    private readonly most: number,
  ) {}

  heading(title: string): void {
    const legend = `${this.paint(GREEN, '█')} admitted  ${this.paint(RED, '░')} refused  │ limit`;
    console.log(`\n${title}\n${COLUMNS}  ${this.terminal ? legend : 'admitted/offered by client'}`);
  }

  row(tallies: readonly Tally[]): void {
    const offered = sum(tallies, 'offered');
    const admitted = sum(tallies, 'admitted');
    const degraded = sum(tallies, 'degraded');
    const cells = [
      `${++this.second}`.padStart(6),
      `${offered}`.padStart(7),
      `${admitted}`.padStart(8),
      `${Math.floor((100 * sum(tallies, 'local')) / offered)}%`.padStart(5),
      this.terminal ? this.bar(offered, admitted) : byClient(tallies),
    ];
    if (degraded > 0) cells.push(`(${degraded} degraded)`);
    console.log(cells.join('  '));
  }

  /** How the last second of a phase was shared, which the bars do not show. */
  shares(tallies: readonly Tally[]): void {
    if (this.terminal) console.log(`  admitted/offered by client: ${byClient(tallies)}`);
  }

  private bar(offered: number, admitted: number): string {
    const cells = (rate: number): number => Math.round((rate / this.most) * this.width);
    const bar = '█'.repeat(cells(admitted)).padEnd(cells(offered), '░').padEnd(cells(this.limit));
    return `${bar.slice(0, cells(this.limit))}│${bar.slice(cells(this.limit))}`
      .replace(/█+/g, (run) => this.paint(GREEN, run))
      .replace(/░+/g, (run) => this.paint(RED, run));
  }

  private paint(colour: string, text: string): string {
    return this.coloured ? colour + text + RESET : text;
  }
}

function byClient(tallies: readonly Tally[]): string {
  return tallies.map(({ admitted, offered }) => `${admitted}/${offered}`).join(' ');
}
