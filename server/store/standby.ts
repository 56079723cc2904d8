import type { Counter } from '../../core/counting/counter.js';
import { applySteps } from '../../core/counting/counters.js';
import { BoundedTable } from '../../core/counting/table.js';
import { MAX_COUNT } from '../../core/input.js';
import { tokensIn } from '../../core/leasing/terms.js';
import { isBucket, type Limit } from '../../core/limit.js';
import { CHARGE, counterId, DRAW, PEEK, SETTLE, type Step, type Store, step, type Verdict } from '../../core/step.js';
import type { Level } from '../../proto/gen/weir/v1/peer.js';
import type { MemoryStore } from './memory.js';

const MAX_DEBTS = 100_000;
const PARTS = 4;

/** An owner's counters while Redis is down. They outlast its return, and start from what Redis last said. */
export class Standby implements Store {
  /** Tokens of a bucket that were given out here. Redis does not know, so it gives them out again when it returns. */
  private readonly debts = new BoundedTable(MAX_DEBTS);

  constructor(private readonly memory: MemoryStore) {}

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    const now = this.memory.clock.now();
    const verdicts = applySteps(this.memory.table, steps, now);
    steps.forEach(({ limit, key, operation, cost }, i) => {
      if (!isBucket(limit.algorithm) || (operation !== CHARGE && operation !== DRAW)) return;
      const { fits, waitMs } = verdicts[i]!;
      const tokens = (this.debtOf(limit, key, now)?.used ?? 0) + (operation === DRAW ? waitMs : fits ? cost : 0);
      if (tokens === 0) return;
      const used = Math.min(limit.capacity, tokens);
      const debt = { algorithm: limit.algorithm, used, at: now, mark: 0, since: 0, entries: undefined, head: 0 };
      this.debts.set(counterId(limit.rule, key), debt, now, limit.perMs, used / Math.max(1, limit.capacity));
    });
    return verdicts;
  }

  /** Raises a key's usage to a level that some node heard from Redis. */
  raise(limit: Limit, level: Level): void {
    const now = this.memory.clock.now();
    if (isBucket(limit.algorithm)) this.raiseBucket(limit, level, now);
    else this.raiseWindow(limit, level, now);
  }

  forget(id: string): void {
    this.memory.table.delete(id);
    this.debts.delete(id);
  }

  /** With its debt counted in, a bucket is one burst ahead at most, however often Redis comes and goes. */
  private raiseBucket(limit: Limit, { key, resetMs, ageMs }: Level, now: number): void {
    const { table } = this.memory;
    const debt = this.debtOf(limit, key, now);
    const used = tokensIn(limit, resetMs - ageMs) + (debt && debt.at < now - ageMs ? debt.used : 0);
    const [here] = applySteps(table, [step(limit, key, PEEK, 0)], now);
    const more = used - tokensIn(limit, here!.resetMs);
    // A hair less, or rounding could cost a whole token.
    if (more > 0) applySteps(table, [step(limit, key, SETTLE, more * (1 - 1e-12))], now);
  }

  /** Only the end of a sliding window's usage is known, so it runs out in even parts between now and then. */
  private raiseWindow(limit: Limit, { key, remaining, resetMs, ageMs }: Level, now: number): void {
    for (let part = 1; part <= PARTS; part++) {
      const endsAt = now + (Math.min(limit.perMs, resetMs - ageMs) * part) / PARTS;
      const chargedAt = limit.algorithm === 'fixed-window' ? now - ageMs : endsAt - limit.perMs;
      const left = limit.capacity - ((limit.capacity - remaining) * part) / PARTS;
      applySteps(this.memory.table, [step(limit, key, DRAW, MAX_COUNT, left)], chargedAt);
    }
  }

  private debtOf(limit: Limit, key: string, now: number): Counter | undefined {
    const debt = this.debts.get(counterId(limit.rule, key));
    return debt && now - debt.at < limit.perMs ? debt : undefined;
  }
}
