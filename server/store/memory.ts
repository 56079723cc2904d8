import { getHeapStatistics } from 'node:v8';
import type { Logger } from 'pino';
import { applySteps } from '../../core/limits/apply-steps.js';
import type { Limit } from '../../core/limits/limit.js';
import { BoundedTable, KEY_BYTES } from '../../core/limits/memory-table/table.js';
import { PEEK, type Step, type Store, step, type Verdict } from '../../core/limits/step.js';
import { type Clock, systemClock, type Timer } from '../../runtime/clock.js';
import type { Problem, ProblemSource } from '../support/problem.js';

export const DEFAULT_MAX_KEYS = 2_000_000;
const SWEEP_MS = 1000;
const ROWS_A_SWEEP = 20_000;
const QUIET_MS = 60_000;
/** How long an eviction shows as a problem. */
const FULL_FOR_MS = 300_000;

/** V8's own figure includes the young generation, which from Node 24 on can be twice the size of a small heap. */
function heapBytes(): number {
  const flags = `${process.env.NODE_OPTIONS} ${process.execArgv.join(' ')}`;
  const megabytes = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  return Math.min(getHeapStatistics().heap_size_limit, Number(megabytes) * 2 ** 20 || Number.POSITIVE_INFINITY);
}

/** The counters that fit in a third of this process's heap. The rest is for calls in flight and for garbage. */
export function keysThatFit(): number {
  return Math.floor(heapBytes() / 3 / KEY_BYTES);
}

/** For tests that run a store on a clock of their own. */
export interface StoreClock {
  now(): number;
  /** Keeps counters this much longer, since expiry in Redis follows the real clock. */
  graceMs: number;
}

export class MemoryStore implements Store, ProblemSource {
  readonly table: BoundedTable;
  private readonly sweeper: Timer;
  clock: StoreClock;
  private reported = 0;
  private reportedAt = Number.NEGATIVE_INFINITY;
  private seen = 0;
  private evictedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly maxKeys: number = DEFAULT_MAX_KEYS,
    storeClock?: StoreClock,
    private readonly log?: Logger,
    clock: Clock = systemClock,
  ) {
    this.clock = storeClock ?? { now: () => clock.steadyNow(), graceMs: 0 };
    this.table = new BoundedTable(maxKeys, this.clock.graceMs);
    // New keys sweep as they arrive; this frees memory once they stop.
    this.sweeper = clock.every(SWEEP_MS, () => this.sweep());
  }

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    return applySteps(this.table, steps, this.clock.now());
  }

  get problems(): readonly Problem[] {
    const now = this.clock.now();
    this.noteEvictions(now);
    if (now - this.evictedAt >= FULL_FOR_MS) return [];
    const text = `Memory is full at ${this.maxKeys} keys, so keys that still had usage were dropped; raise --max-keys.`;
    return [{ kind: 'memory-full', text }];
  }

  /** Takes the time from `clock` from now on. */
  follow(clock: { now(): number }): void {
    this.clock = { now: () => clock.now(), graceMs: this.clock.graceMs };
  }

  /** Call when the rules change, so that an idle counter lasts as long as its new limit needs it. */
  setLimits(limitOf: (rule: string, key: string) => Limit | undefined): void {
    const { table } = this;
    table.reviseExpiry((id, now) => {
      const colon = id.indexOf(':');
      const key = id.slice(colon + 1);
      const limit = limitOf(id.slice(0, colon), key);
      if (limit === undefined) return now;
      const coldAt = limit.warmUpMs > 0 ? table.get(id)!.at + limit.perMs + limit.warmUpMs : now;
      return Math.max(coldAt, now + applySteps(table, [step(limit, key, PEEK, 0)], now)[0]!.resetMs);
    });
  }

  close(): void {
    this.sweeper.cancel();
  }

  private noteEvictions(now: number): void {
    if (this.table.evictions > this.seen) [this.seen, this.evictedAt] = [this.table.evictions, now];
  }

  private sweep(): void {
    const { table, maxKeys } = this;
    const now = this.clock.now();
    table.sweep(now, ROWS_A_SWEEP);
    this.noteEvictions(now);
    if (table.evictions === this.reported || now - this.reportedAt < QUIET_MS) return;
    this.log?.warn(
      { dropped: table.evictions - this.reported, maxKeys },
      'memory is full, so keys that still had usage were dropped; raise --max-keys',
    );
    [this.reported, this.reportedAt] = [table.evictions, now];
  }
}
