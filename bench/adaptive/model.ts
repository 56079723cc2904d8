// The shipped bulkhead in front of a modelled dependency, on a virtual clock.

import { Bulkhead, type Slot } from '../../client/protect/bulkhead.js';
import { systemClock } from '../../runtime/clock.js';
import { percentile } from '../rows.js';

/** The time that one call takes, over the mean. */
export const SHAPES = {
  steady: (random: () => number): number => 0.9 + 0.2 * random(),
  noisy: (random: () => number): number => -Math.log(random()),
  bimodal: (random: () => number): number => (random() < 0.9 ? 0.2 : 8.2),
};

export interface Phase {
  ms: number;
  workers: number;
  latencyMs: number;
  /** Calls offered, over the capacity. */
  load: number;
}

export interface PhaseResult {
  /** Over the capacity. */
  served: number;
  /** Over the calls offered. */
  refused: number;
  /** The p99 over that of the same calls with no queue. */
  slowdown: number;
  /** The least that a client was served, over an even share. */
  leastShare: number;
}

function seeded(seed: number): () => number {
  let state = seed * 7919;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** Calls arrive at random, and wait in one queue for a worker. */
export function simulate(phases: Phase[], shape: keyof typeof SHAPES, clients: number, seed: number): PhaseResult[] {
  const random = seeded(seed);
  let now = 1e6 * random();
  // Clients' clocks differ by a few milliseconds.
  const skews = Array.from({ length: clients }, () => 10 * random());
  const bulkheads = skews.map(
    (skew) => new Bulkhead({ adaptive: true }, { ...systemClock, steadyNow: () => now + skew }),
  );
  const waiting: { slot: Slot; client: number; since: number }[] = [];
  /** The next to end is last. */
  const running: { slot: Slot; client: number; since: number; workMs: number; end: number }[] = [];

  return phases.map(({ ms, workers, latencyMs, load }) => {
    const end = now + ms;
    const served = skews.map(() => 0);
    const latencies: number[] = [];
    const unloaded: number[] = [];
    let [offered, refused, arrival] = [0, 0, now];
    while (now < end) {
      const next = running.at(-1);
      if (next !== undefined && next.end <= arrival) {
        running.pop();
        now = next.end;
        next.slot.leave('success');
        served[next.client]!++;
        latencies.push(now - next.since);
        unloaded.push(next.workMs);
      } else {
        now = arrival;
        arrival -= (Math.log(random()) * latencyMs) / workers / load;
        const client = Math.floor(random() * clients);
        const slot = bulkheads[client]!.enter() as Slot | undefined;
        offered++;
        if (slot === undefined) refused++;
        else waiting.push({ slot, client, since: now });
      }
      while (running.length < workers && waiting.length > 0) {
        const { slot, client, since } = waiting.shift()!;
        const workMs = latencyMs * SHAPES[shape](random);
        const at = running.findIndex((other) => other.end < now + workMs);
        running.splice(at < 0 ? running.length : at, 0, { slot, client, since, workMs, end: now + workMs });
      }
    }
    return {
      served: (latencies.length * latencyMs) / workers / ms,
      refused: refused / offered,
      slowdown: percentile(latencies, 99) / percentile(unloaded, 99),
      leastShare: (Math.min(...served) * clients) / latencies.length,
    };
  });
}
