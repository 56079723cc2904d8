import { applySteps } from '../../core/counting/counters.js';
import { BoundedTable } from '../../core/counting/table.js';
import type { Step, Store, Verdict } from '../../core/step.js';
import { steadyNow } from '../clock.js';

export const DEFAULT_MAX_KEYS = 2_000_000;
const SWEEP_MS = 1000;
const ROWS_A_SWEEP = 20_000;

/** For tests that run a store on a clock of their own. */
export interface StoreClock {
  now(): number;
  /** Keeps counters this much longer, since expiry in Redis follows the real clock. */
  graceMs: number;
}

export class MemoryStore implements Store {
  readonly table: BoundedTable;
  private readonly sweeper: NodeJS.Timeout;

  constructor(
    maxKeys: number = DEFAULT_MAX_KEYS,
    readonly clock: StoreClock = { now: steadyNow, graceMs: 0 },
  ) {
    this.table = new BoundedTable(maxKeys, clock.graceMs);
    // New keys sweep as they arrive; this frees memory once they stop.
    this.sweeper = setInterval(() => this.table.sweep(clock.now(), ROWS_A_SWEEP), SWEEP_MS).unref();
  }

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    return applySteps(this.table, steps, this.clock.now());
  }

  close(): void {
    clearInterval(this.sweeper);
  }
}
