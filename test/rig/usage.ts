import { expect } from 'vitest';
import type { Decision, Weir } from '../../client/index.js';
import { until } from './servers.js';

/** The store's own answer. */
export async function stored(weir: Weir, rule: string, key: string = 'a'): Promise<Decision> {
  let decision: Decision | undefined;
  await until('the store answers', async () => {
    decision = await weir.peek(rule, key);
    return !decision.degraded;
  });
  return decision!;
}

/** Makes calls one after another, and expects each to be admitted without the store. */
export async function inTurn(weir: Weir, rule: string, calls: number): Promise<void> {
  for (let i = 0; i < calls; i++)
    expect(await weir.acquire(rule, 'a')).toMatchObject({ allowed: true, degraded: true });
}
