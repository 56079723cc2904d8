import { admission, type Decision } from '../decision.js';

const LEFT = 0;
const BEYOND = 1;
const RESET_MS = 2;
const CHARGED_AT = 3;
const CELLS = 4;

/**
 * For each lease, a run of single tokens that one reading of the clock covers. They lie side by side in one array,
 * so that thousands of leases fit the processor's cache.
 */
export class Runs {
  private cells = new Float64Array(CELLS);
  private readonly free: number[] = [];
  private size = 0;

  /** A slot with an empty run. */
  open(): number {
    const slot = this.free.pop() ?? CELLS * this.size++;
    if (slot === this.cells.length) {
      const { cells } = this;
      this.cells = new Float64Array(2 * slot);
      this.cells.set(cells);
    }
    return slot;
  }

  /** The slot's run must have ended. */
  close(slot: number): void {
    this.free.push(slot);
  }

  /** `remaining` includes the run's own tokens. */
  start(slot: number, tokens: number, { remaining, resetMs, chargedAt }: Decision): void {
    const { cells } = this;
    cells[slot + LEFT] = tokens;
    cells[slot + BEYOND] = remaining - tokens;
    cells[slot + RESET_MS] = resetMs;
    cells[slot + CHARGED_AT] = chargedAt;
  }

  spend(slot: number, rule: string, key: string): Decision | undefined {
    const { cells } = this;
    const left = cells[slot + LEFT]! - 1;
    if (left < 0) return undefined;
    cells[slot + LEFT] = left;
    const remaining = cells[slot + BEYOND]! + left;
    return admission(rule, key, 1, remaining, cells[slot + RESET_MS]!, false, cells[slot + CHARGED_AT]!);
  }

  left(slot: number): number {
    return this.cells[slot + LEFT]!;
  }

  end(slot: number): void {
    this.cells[slot + LEFT] = 0;
  }
}
