import type { Decision, Decisions } from '../limits/decision.js';

/**
 * Reading the clock costs more than the rest of a decision, so one reading covers this many tokens, and at most a
 * sixteenth of the stock. Only a process that stalls between two calls can spend them after they have expired.
 */
const TOKENS_A_READING = 64;

// The columns of a key's row. A call only counts `REMAINING` down, to `READ_AT`, where the clock must be read again,
// and at last to `END`, where the prepaid tokens are gone.
const REMAINING = 0;
const READ_AT = 1;
const CALLS = 2;
const RESET_MS = 3;
const CHARGED_AT = 4;
const LIMIT = 5;
const CAPACITY = 6;
const END = 7;
const UNTIL = 8;
const A_READING = 9;
const COLUMNS = 10;

/** What the decisions that a lease pays for say of their key. */
export interface LeaseView {
  readonly limit: { readonly limit: number; readonly capacity: number };
  readonly held: number;
  readonly remaining: number;
  readonly resetMs: number;
  readonly chargedAt: number;
}

/**
 * Tokens that a rule's leases have set aside, to be spent without touching the lease, which does its accounts later.
 * All keys share one array, so that thousands fit the processor's cache. As many `Lease` objects do not.
 */
export class PrepaidTokens {
  private readonly rows = new Map<string, number>();
  private readonly freeRows: number[] = [];
  private cells = new Float64Array(0);

  /** `onSpent` hears how many calls on a key were paid for, when its tokens are stopped. */
  constructor(
    private readonly clock: { now(): number },
    private readonly onSpent: (key: string, calls: number) => void,
  ) {}

  /**
   * Admits a call, unless its lease itself must be asked. This is the fastest path. It reads the cells itself, since
   * a number returned by a method that V8 does not inline is allocated.
   */
  admit(rule: string, key: string, cost: number, decisions: Decisions): Decision | undefined {
    const row = this.rows.get(key);
    if (row === undefined) return undefined;
    const { cells } = this;
    const remaining = cells[row + REMAINING]! - cost;
    if (remaining < cells[row + READ_AT]! && !this.readClock(row, cost)) return undefined;
    cells[row + REMAINING] = remaining;
    cells[row + CALLS]!++;
    const used = cells[row + CAPACITY]! - remaining;
    return decisions.leased(
      rule,
      key,
      cost,
      cells[row + LIMIT]!,
      used,
      remaining,
      cells[row + RESET_MS]!,
      cells[row + CHARGED_AT]!,
    );
  }

  /** Lets `tokens` of a lease be spent before `until`. The clock has just been read. Returns the key's row. */
  start(key: string, { limit, held, remaining, resetMs, chargedAt }: LeaseView, tokens: number, until: number): number {
    const row = this.rows.get(key) ?? this.addRow(key);
    const { cells } = this;
    cells[row + REMAINING] = remaining;
    cells[row + CALLS] = 0;
    cells[row + RESET_MS] = resetMs;
    cells[row + CHARGED_AT] = chargedAt;
    cells[row + LIMIT] = limit.limit;
    cells[row + CAPACITY] = limit.capacity;
    cells[row + END] = remaining - tokens;
    cells[row + UNTIL] = until;
    cells[row + A_READING] = Math.min(TOKENS_A_READING, Math.floor(held / 16));
    this.cover(row, remaining);
    return row;
  }

  /** Of the tokens given to `start`. */
  unspent(row: number): number {
    return this.cells[row + REMAINING]! - this.cells[row + END]!;
  }

  /** Lets no more be spent. Returns the calls that were paid for. */
  stop(key: string, row: number): number {
    const { cells } = this;
    cells[row + END] = cells[row + READ_AT] = cells[row + REMAINING]!;
    const calls = cells[row + CALLS]!;
    if (calls > 0) this.onSpent(key, calls);
    return calls;
  }

  delete(key: string): void {
    const row = this.rows.get(key);
    if (row === undefined) return;
    this.rows.delete(key);
    this.freeRows.push(row);
    if (this.rows.size === 0) [this.cells, this.freeRows.length] = [new Float64Array(0), 0];
  }

  /** Whether `cost` more tokens are here, and still good. */
  private readClock(row: number, cost: number): boolean {
    const remaining = this.cells[row + REMAINING]! - cost;
    if (remaining < this.cells[row + END]! || this.clock.now() >= this.cells[row + UNTIL]!) return false;
    this.cover(row, remaining);
    return true;
  }

  private cover(row: number, remaining: number): void {
    const { cells } = this;
    cells[row + READ_AT] = Math.max(cells[row + END]!, remaining - cells[row + A_READING]!);
  }

  private addRow(key: string): number {
    const row = this.freeRows.pop() ?? this.rows.size * COLUMNS;
    if (row === this.cells.length) {
      const { cells } = this;
      this.cells = new Float64Array(2 * row + COLUMNS);
      this.cells.set(cells);
    }
    this.rows.set(key, row);
    return row;
  }
}
