import * as cockatiel from 'cockatiel';
import { connect } from '../../client/index.js';
import type { RulesDocument } from '../../core/rules/rules.js';
import { RUN_MS, WARM_UP_MS } from '../speed/load.js';

export type Features = 'plain' | 'full';

const CALLS_PER_TURN = 1000;

const breaker = { failureRate: '50%', window: '10s', minCalls: 20, openFor: '30s' };
export const RULES: RulesDocument = {
  breakers: {
    plain: breaker,
    full: { ...breaker, timeout: '1s', retry: { attempts: 3 }, bulkhead: { concurrency: 100 } },
  },
};

let made = 0;
const work = async (): Promise<number> => ++made;

/** One call at a time. It yields to the event loop now and then, so that reports go out as in a service. */
async function callsPerSecond(call: () => Promise<unknown>, ms: number): Promise<number> {
  const startedAt = performance.now();
  let calls = 0;
  made = 0;
  while (performance.now() - startedAt < ms) {
    for (let i = 0; i < CALLS_PER_TURN; i++) if ((await call()) !== ++calls) throw new Error('a call was not made');
    await new Promise(setImmediate);
  }
  return (1000 * calls) / (performance.now() - startedAt);
}

async function measure(call: () => Promise<unknown>): Promise<number> {
  await callsPerSecond(call, WARM_UP_MS);
  return callsPerSecond(call, RUN_MS);
}

export async function weir(addresses: string, features: Features): Promise<number> {
  const client = await connect(addresses, { onFailure: 'deny', connectTimeoutMs: 20_000 });
  const rate = await measure(
    features === 'plain'
      ? () => client.protect('plain', work)
      : () => client.protect('full', work, { fallback: () => 0 }),
  );
  await client.close();
  return rate;
}

/** `consecutive` is cockatiel's cheapest breaker; the other has the same trip rule as Weir's. */
export function peer(features: Features, consecutive: boolean): Promise<number> {
  const { handleAll } = cockatiel;
  const circuit = cockatiel.circuitBreaker(handleAll, {
    halfOpenAfter: 30_000,
    breaker: consecutive
      ? new cockatiel.ConsecutiveBreaker(5)
      : new cockatiel.SamplingBreaker({ threshold: 0.5, duration: 10_000, minimumRps: 2 }),
  });
  if (features === 'plain') return measure(() => circuit.execute(work));
  const policy = cockatiel.wrap(
    cockatiel.fallback(handleAll, () => 0),
    cockatiel.retry(handleAll, { maxAttempts: 2, backoff: new cockatiel.ExponentialBackoff() }),
    circuit,
    cockatiel.bulkhead(100),
    // Weir does not abort a call that has returned either.
    cockatiel.timeout(1000, { strategy: cockatiel.TimeoutStrategy.Aggressive, abortOnReturn: false }),
  );
  return measure(() => policy.execute(work));
}
