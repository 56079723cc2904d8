import { type Decision, nextDecisionId } from '../limits/decision.js';

/**
 * Reading the clock costs more than the rest of a decision, so one reading covers this many tokens, and at most a
 * sixteenth of the stock. Only a process that stalls between two calls can spend them late.
 */
const TOKENS_A_READING = 64;

// A slot's cells. A run counts down what its admissions give as `remaining`.
const REMAINING = 0;
/** The count at which the clock must be read again, and that at which the run is spent. */
const READ_AT = 1;
const END = 2;
const UNTIL = 3;
const RESET_MS = 4;
const CHARGED_AT = 5;
const CELLS = 6;

/**
 * For each leased key of a rule, a run of tokens that are spent one by one with no bookkeeping. The runs lie side by
 * side in one array, so that those of thousands of leases fit the processor's cache.
 */
export class PrepaidTokens {
  private readonly slots = new Map<string, number>();
  private cells = new Float64Array(0);
  private readonly free: number[] = [];
  private size = 0;

  constructor(
    private readonly rule: string,
    private readonly clock: () => number,
  ) {}

  /** Gives the key a slot, with an empty run. */
  open(key: string): number {
    const slot = this.free.pop() ?? CELLS * this.size++;
    if (slot === this.cells.length) {
      const { cells } = this;
      this.cells = new Float64Array(2 * slot + CELLS);
      this.cells.set(cells);
    }
    this.slots.set(key, slot);
    return slot;
  }

  /** The key's run must have ended. */
  close(key: string): void {
    this.free.push(this.slots.get(key)!);
    this.slots.delete(key);
  }

  /** Notes what the slot's admissions say from now on. No run may be under way. */
  describe(slot: number, remaining: number, resetMs: number, chargedAt: number): void {
    const { cells } = this;
    cells[slot + REMAINING] = cells[slot + READ_AT] = cells[slot + END] = remaining;
    cells[slot + RESET_MS] = resetMs;
    cells[slot + CHARGED_AT] = chargedAt;
  }

  /** Lets `tokens` of what remains be spent before `until`. */
  start(slot: number, tokens: number, until: number): void {
    this.cells[slot + END]! -= tokens;
    this.cells[slot + UNTIL] = until;
    this.cover(slot, tokens);
  }

  /** Admits a call that costs one token, if the key has a run with one left. */
  spend(key: string): Decision | undefined {
    const slot = this.slots.get(key);
    if (slot === undefined) return undefined;
    const { cells } = this;
    const remaining = cells[slot + REMAINING]! - 1;
    if (remaining < cells[slot + READ_AT]! && !this.goesOn(slot)) return undefined;
    cells[slot + REMAINING] = remaining;
    return this.admission(slot, key, 1, false);
  }

  /** What `decisionOf` gives for a check that fits. Its fields are in the same order, so both have one shape. */
  admission(slot: number, key: string, cost: number, degraded: boolean): Decision {
    const { cells } = this;
    return {
      allowed: true,
      rule: this.rule,
      key,
      reason: 'allowed',
      remaining: cells[slot + REMAINING]!,
      retryAfterMs: 0,
      resetMs: cells[slot + RESET_MS]!,
      degraded,
      cost,
      chargedAt: cells[slot + CHARGED_AT]!,
      id: nextDecisionId(),
    };
  }

  left(slot: number): number {
    return this.cells[slot + REMAINING]! - this.cells[slot + END]!;
  }

  end(slot: number): void {
    this.cells[slot + REMAINING] = this.cells[slot + END]!;
  }

  private goesOn(slot: number): boolean {
    const left = this.left(slot);
    if (left < 1 || this.clock() >= this.cells[slot + UNTIL]!) return false;
    this.cover(slot, left - 1);
    return true;
  }

  /** The clock has just been read, and `left` tokens follow. */
  private cover(slot: number, left: number): void {
    this.cells[slot + READ_AT] = this.cells[slot + END]! + left - Math.min(TOKENS_A_READING, Math.floor(left / 16));
  }
}

// While a field has held only numbers, one fraction makes V8 box it in every object. This admission, from no slot,
// has none, and so whole numbers will need no box.
new PrepaidTokens('', () => 0).admission(0, '', undefined!, false);
