/** One measured figure beside its target. */
export interface Row {
  readonly what: string;
  readonly measured: string;
  readonly target: string;
  /** Undefined if it was not run, or has no target. */
  readonly met: boolean | undefined;
}

export type Suite = () => AsyncIterable<Row>;

export function median(values: readonly number[]): number {
  return percentile(values, 50);
}

export function percentile(values: readonly number[], rank: number): number {
  return Float64Array.from(values).sort()[Math.max(0, Math.ceil((values.length * rank) / 100) - 1)]!;
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function whole(value: number): string {
  return Math.round(value).toLocaleString('en-US');
}

export function percent(part: number, digits: number = 2): string {
  return `${(100 * part).toFixed(digits)}%`;
}

/** The median, and how far the runs lie from it. */
export function withSpread(values: readonly number[]): string {
  const middle = median(values);
  return `${whole(middle)} ±${percent(Math.max(...values.map((value) => Math.abs(value / middle - 1))), 0)}`;
}

/** `ROWS` picks rows by a pattern, for work on one of them. */
export function chosen(what: string): boolean {
  return new RegExp(process.env.ROWS ?? '', 'i').test(what);
}

/**
 * Runs each contender in turn, `rounds` times over unless `RUNS` says otherwise.
 * A run that does not count is shown, and made once more.
 */
export async function inTurns<K, T>(
  names: readonly K[],
  run: (name: K) => Promise<T>,
  rounds: number = 3,
): Promise<Map<K, T[]>> {
  const runs = new Map(names.map((name) => [name, [] as T[]]));
  for (let round = 0; round < Number(process.env.RUNS ?? rounds); round++) {
    for (const name of names) {
      const result = await run(name).catch((error: Error) => {
        console.error(`Repeating a run: ${error.message}`);
        return run(name);
      });
      runs.get(name)!.push(result);
    }
  }
  return runs;
}

/** The ratio of two medians. With no runs on the other side, the peer was absent. */
export function ratioRow(
  what: string,
  runs: readonly number[],
  against: readonly number[],
  bound: { least: number } | { most: number },
): Row {
  const target = 'least' in bound ? `${bound.least}×` : `at most ${bound.most}×`;
  if (against.length === 0) return { what, measured: `not run (Weir: ${withSpread(runs)})`, target, met: undefined };
  const ratio = median(runs) / median(against);
  const measured = `${ratio.toFixed(2)}× (${withSpread(runs)} against ${withSpread(against)})`;
  return { what, measured, target, met: 'least' in bound ? ratio >= bound.least : ratio <= bound.most };
}
