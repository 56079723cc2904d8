import { type Limit, periodLeftMs } from '../limits/limit.js';
import { PEEK, type Step, step, type Verdict } from '../limits/step.js';
import type { Expected } from './survey.js';

/** The store is asked when more than each of these parts of the limit will have come back. */
const PARTS = [0, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4];
/** A forecast serves for this part of the period, and while no more than this part of the limit comes back. */
const FRESH = 1 / 64;

/**
 * When a window's tokens come back. They may all come at once, most of a period from now. A caller that is over its
 * share must leave the others enough to last until then.
 */
export class RefillForecast {
  /** At most `tokens` come back in the next `ms`. */
  private samples: { tokens: number; ms: number }[] = [];
  private takenAt = Number.NEGATIVE_INFINITY;
  private lowest = 0;

  /** The peeks to make and give to `learn`, if it is out of date. */
  peeksToMake(limit: Limit, key: string, free: number, now: number): Step[] | undefined {
    this.lowest = Math.min(this.lowest, free);
    if (now - this.takenAt < limit.perMs * FRESH && free - this.lowest <= limit.capacity * FRESH) return undefined;
    const costs = new Set(PARTS.map((part) => free + 1 + Math.floor(part * limit.capacity)));
    return [...costs].filter((cost) => cost <= limit.capacity).map((cost) => step(limit, key, PEEK, cost));
  }

  learn(limit: Limit, level: Verdict, peeks: readonly Step[], verdicts: readonly Verdict[], now: number): void {
    const free = level.remaining;
    this.samples = peeks.map(({ cost }, i) => ({ tokens: cost - free - 1, ms: verdicts[i]!.waitMs }));
    // What is given out now comes back last.
    const ms = limit.traits.aligned ? periodLeftMs(limit, level.at) : limit.perMs;
    this.samples.push({ tokens: limit.capacity - free, ms });
    this.takenAt = now;
    this.lowest = free;
  }

  /** The tokens to keep for these calls. */
  reserveFor(calls: readonly Expected[]): number {
    let most = 0;
    for (const { tokens, ms } of this.samples) {
      let wanted = 0;
      for (const each of calls) wanted += Math.min(each.most, each.rate * Math.max(0, ms - each.maxWaitMs));
      most = Math.max(most, wanted - tokens);
    }
    return Math.floor(most);
  }
}
