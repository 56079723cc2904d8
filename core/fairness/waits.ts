// How long tokens take to come, from the store's answer to a peek.
import { tokensIn } from '../leases/terms.js';
import type { Limit } from '../limits/limit.js';
import type { Step, Verdict } from '../limits/step.js';
import type { Ticket } from './ticket.js';

const SLACK_MS = 50;
const LONGEST_DELAY_MS = 10;

/** The free tokens that the store wants for a step. A leaky bucket also wants its queue short enough for the caller. */
export function needOf({ limit, maxDelayMs }: Step, cost: number): number {
  return limit.traits.paces ? Math.max(cost, limit.capacity - tokensIn(limit, maxDelayMs)) : cost;
}

/** By a peek that costs nothing. A leaky bucket's delay tells the fraction of a token, too. */
export function freeTokens(limit: Limit, level: Verdict): number {
  if (!level.fits) return 0;
  if (limit.traits.paces) return limit.capacity - tokensIn(limit, level.waitMs) + 1e-9;
  // An unused key takes any cost, even while it warms up.
  return level.resetMs === 0 ? limit.capacity : level.remaining;
}

/** The cost to peek at, to learn from `leastWaitMs` when `tokens` will have been free. */
export function peekCostFor({ capacity, traits }: Limit, tokens: number): number {
  const whole = Math.max(1, Math.floor(tokens));
  return traits.bucket ? Math.min(capacity, whole) : ((whole - 1) % capacity) + 1;
}

/** No sooner than this can the store have given `tokens`, which may be several periods' worth. */
export function leastWaitMs(limit: Limit, tokens: number, { fits, waitMs }: Verdict): number {
  const first = fits ? 0 : waitMs;
  const rest = Math.max(0, Math.floor(tokens) - peekCostFor(limit, tokens));
  // A fixed window's next period may begin at any moment.
  const periods = rest / limit.limit - (limit.traits.aligned && fits ? 1 : 0);
  return first + Math.max(0, periods) * limit.perMs;
}

/** A call that waits only within a leaky bucket's burst does so for as long as a full queue takes, with some slack. */
export function longestWaitMs({ steps, index, waitMs, withinBurst }: Ticket): number {
  const { capacity, limit, perMs, warmUpMs } = steps[index]!.limit;
  // A cold key goes at a third of its rate.
  return withinBurst ? Math.min(waitMs, SLACK_MS + ((warmUpMs > 0 ? 3 : 1.1) * capacity * perMs) / limit) : waitMs;
}

/** How late a key's tokens may be handed out, with next to none lost. Only a token bucket saves them up meanwhile. */
export function harmlessDelayMs({ traits, capacity, limit, perMs }: Limit): number {
  return traits.bucket && !traits.paces ? Math.min(LONGEST_DELAY_MS, (capacity * perMs) / limit / 8) : 0;
}
