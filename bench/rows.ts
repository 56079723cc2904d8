/** One measured figure beside its target. */
export interface Row {
  readonly what: string;
  readonly measured: string;
  readonly target: string;
  readonly met: boolean;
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
