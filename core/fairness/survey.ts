import { fairLevel } from '../leases/fair-share.js';
import type { Limit } from '../limits/limit.js';
import type { Share } from './share.js';

/** Calls come unevenly, so more are expected than the mean. */
const DEMAND_MARGIN = 1.25;

/** Callers that ask again as soon as they are served can make up for what they have missed. */
const CATCH_UP = 1.5;

/** The calls that are expected of some members. Rates are in tokens a millisecond. */
export interface Expected {
  rate: number;
  /** They can wait this long, and are owed no more than this in all. */
  maxWaitMs: number;
  most: number;
}

/** What the active members of a group ask for, at one moment. */
export class Survey {
  /** The weight of the members that are refused or wait. */
  unsatisfiedWeight = 0;
  /** The most that one call adds to a member's `served`. */
  step = 0;
  /** The max-min fair rate for a weight of 1. Infinity if there is enough for all. */
  fairRate = Number.POSITIVE_INFINITY;
  /** The members that want more than their share. The others are light. */
  readonly heavy = new Set<Share>();
  readonly light: Expected = { rate: 0, maxWaitMs: Number.POSITIVE_INFINITY, most: Number.POSITIVE_INFINITY };
  /** The largest cost of a light member's call: among those that do not wait, and among all. */
  readonly lightCost = { polled: 0, any: 0 };
  /** Heavy members that are more than a call behind, and have no call in line to take their turn. */
  readonly behind: Expected = { rate: 0, maxWaitMs: 0, most: 0 };
  /**
   * The refused callers that are expected back, the furthest behind first, each with the running total of their needs.
   */
  private readonly claims: { readonly rank: number; readonly needs: number }[] = [];
  largestClaim = 0;

  /** `rate` is what the members have between them, and `level` is the group's. */
  constructor(members: readonly Share[], limit: Limit, rate: number, level: number, now: number) {
    const demands = members.map((member) => Math.min(2 * rate, member.demand(now)));
    const weights = members.map((member) => member.weight);
    const active = weights.reduce((sum, weight) => sum + weight, 0);
    if (!limit.concurrent) this.fairRate = fairLevel(rate, demands, weights);
    for (const { largestCost, weight } of members) this.step = Math.max(this.step, largestCost / weight);
    for (const [i, member] of members.entries()) {
      const { weight, held, largestCost, maxWaitMs, served } = member;
      const fair = Math.min(rate, this.fairRate * weight);
      const heavy = limit.concurrent
        ? held + largestCost > Math.max(1, (limit.capacity * weight) / active)
        : demands[i]! > this.fairRate * weight;
      if (member.isUnsatisfied(now)) this.unsatisfiedWeight += weight;
      if (heavy) this.heavy.add(member);
      if (heavy && member.waiters === 0 && served < level - this.step) {
        this.behind.rate += maxWaitMs > 0 ? CATCH_UP * fair : fair;
        this.behind.most += (level - served) * weight;
      } else if (!heavy) {
        this.light.rate += Math.min(fair, DEMAND_MARGIN * demands[i]!);
        this.light.maxWaitMs = Math.min(this.light.maxWaitMs, maxWaitMs);
        this.lightCost.any = Math.max(this.lightCost.any, largestCost);
        if (maxWaitMs === 0) this.lightCost.polled = Math.max(this.lightCost.polled, largestCost);
      }
    }
    const owed = members.filter((member) => member.needAt(now) > 0 && (limit.concurrent || member.served <= level));
    for (const member of owed.sort((a, b) => a.rank - b.rank)) {
      const need = member.needAt(now);
      this.claims.push({ rank: member.rank, needs: need + (this.claims.at(-1)?.needs ?? 0) });
      this.largestClaim = Math.max(this.largestClaim, need);
    }
  }

  /** What the refused callers need that are further behind than this rank. */
  owedBefore(rank: number): number {
    let [low, high] = [0, this.claims.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.claims[middle]!.rank < rank) low = middle + 1;
      else high = middle;
    }
    return this.claims[low - 1]?.needs ?? 0;
  }
}
