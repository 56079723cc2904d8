import { applySteps } from '../../core/counting/counters.js';
import { MAX_COUNT } from '../../core/input.js';
import { tokensIn } from '../../core/leasing/terms.js';
import { isBucket, type Limit } from '../../core/limit.js';
import { CHARGE, counterId, DRAW, PEEK, SETTLE, type Step, type Store, step, type Verdict } from '../../core/step.js';
import type { Level } from '../../proto/gen/weir/v1/peer.js';
import type { MemoryStore } from './memory.js';

const MAX_DEBTS = 100_000;
const PARTS = 4;

/** Tokens of a bucket that were given out here. Redis does not know, so it gives them out again when it returns. */
interface Debt {
  tokens: number;
  at: number;
}

/** An owner's counters while Redis is down. They outlast its return, and start from what Redis last said. */
export class Standby implements Store {
  private readonly debts = new Map<string, Debt>();

  constructor(private readonly memory: MemoryStore) {}

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    const now = this.memory.clock.now();
    const verdicts = applySteps(this.memory.table, steps, now);
    steps.forEach(({ limit, key, operation, cost }, i) => {
      if (!isBucket(limit.algorithm) || (operation !== CHARGE && operation !== DRAW)) return;
      const { fits, waitMs } = verdicts[i]!;
      const tokens = (this.debtOf(limit, key, now)?.tokens ?? 0) + (operation === DRAW ? waitMs : fits ? cost : 0);
      if (this.debts.size >= MAX_DEBTS) this.forgetSmallDebts();
      this.debts.set(counterId(limit.rule, key), { tokens: Math.min(limit.capacity, tokens), at: now });
    });
    return verdicts;
  }

  /** Raises a key's usage to a level that some node heard from Redis. */
  raise(limit: Limit, level: Level): void {
    const now = this.memory.clock.now();
    if (isBucket(limit.algorithm)) this.raiseBucket(limit, level, now);
    else this.raiseWindow(limit, level, now);
  }

  /** With its debt counted in, a bucket is one burst ahead at most, however often Redis comes and goes. */
  private raiseBucket(limit: Limit, { key, resetMs, ageMs }: Level, now: number): void {
    const { table } = this.memory;
    const debt = this.debtOf(limit, key, now);
    const used = tokensIn(limit, resetMs - ageMs) + (debt && debt.at < now - ageMs ? debt.tokens : 0);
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

  private debtOf(limit: Limit, key: string, now: number): Debt | undefined {
    const debt = this.debts.get(counterId(limit.rule, key));
    return debt && now - debt.at < limit.perMs ? debt : undefined;
  }

  /** A flood of new keys pushes out its own kind. */
  private forgetSmallDebts(): void {
    const ascending = [...this.debts].sort(([, a], [, b]) => a.tokens - b.tokens);
    for (const [id] of ascending.slice(0, MAX_DEBTS / 2)) this.debts.delete(id);
  }
}
