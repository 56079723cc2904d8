import { admission, type Decision } from '../decision.js';

/**
 * Reading the clock costs more than the rest of a decision, so one reading covers this many tokens, and at most a
 * sixteenth of the stock. Only a process that stalls between two calls can spend them late.
 */
const TOKENS_A_READING = 64;

const LEFT = 0;
/** The tokens that will be left when the clock must be read again. */
const READ_AT = 1;
const UNTIL = 2;
/** What is left of the key after the run, and the rest of what each of its admissions says. */
const BEYOND = 3;
const RESET_MS = 4;
const CHARGED_AT = 5;
const CELLS = 6;

const uncovered = (tokens: number): number => tokens - Math.min(TOKENS_A_READING, Math.floor(tokens / 16));

/**
 * For each lease, a run of tokens that are spent one by one with no bookkeeping. The runs lie side by side in one
 * array, so that those of thousands of leases fit the processor's cache.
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

  /** Follows an admission, whose `remaining` includes the run's tokens. They may be spent before `until`. */
  start(slot: number, tokens: number, until: number, { remaining, resetMs, chargedAt }: Decision): void {
    const { cells } = this;
    cells[slot + LEFT] = tokens;
    cells[slot + READ_AT] = uncovered(tokens);
    cells[slot + UNTIL] = until;
    cells[slot + BEYOND] = remaining - tokens;
    cells[slot + RESET_MS] = resetMs;
    cells[slot + CHARGED_AT] = chargedAt;
  }

  spend(slot: number, rule: string, key: string, clock: () => number): Decision | undefined {
    const { cells } = this;
    const left = cells[slot + LEFT]! - 1;
    if (left < cells[slot + READ_AT]!) {
      if (left < 0 || clock() >= cells[slot + UNTIL]!) return undefined;
      cells[slot + READ_AT] = uncovered(left);
    }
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
