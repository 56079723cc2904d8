import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../client/index.js';
import { drive, type Run } from '../speed/load.js';
import { anchorOf, type Kind, planOf, TENANTS, tenantOf } from './rules.js';

const IN_FLIGHT = 512;
const PATIENT = { deadlineMs: 10_000, connectTimeoutMs: 10_000 };

/** Each tenant in turn, with its three limits in one decision. */
export async function decide(addresses: string, kind: Kind): Promise<Run> {
  const weir = await connect(addresses, PATIENT);
  const keys = Array.from({ length: TENANTS }, (_, i) => tenantOf(i));
  const termsOf = (i: number): { plan?: string; anchor?: string } =>
    kind === 'named' ? { plan: planOf(i), anchor: anchorOf(i) } : {};
  const tenants = new Map(keys.map((key, i) => [key, termsOf(i)]));
  const ask = (key: string): ReturnType<typeof weir.acquireAll> => {
    const { plan, anchor } = tenants.get(key)!;
    return weir.acquireAll([
      { rule: 'burst', key, plan },
      { rule: 'minute', key, plan },
      { rule: 'month', key, plan, anchor },
    ]);
  };
  const run = await drive(ask, keys, { keys: TENANTS, inFlight: IN_FLIGHT, warmUpMs: 3000 });
  await weir.close();
  return run;
}

/** Charges one token to each of `count` tenants. */
export async function fill(addresses: string, count: number): Promise<void> {
  const weir = await connect(addresses, PATIENT);
  let next = 0;
  const caller = async (): Promise<void> => {
    for (let i = next++; i < count; i = next++)
      await weir.acquire('month', tenantOf(i), { plan: planOf(i), anchor: anchorOf(i) });
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, caller));
  await weir.close();
}

/** A decision about every millisecond until `finished` resolves, each timed. */
export async function timeDecisions(
  addresses: string,
  finished: () => Promise<unknown>,
): Promise<{ ms: number[]; degraded: number }> {
  const weir = await connect(addresses);
  const result = { ms: [] as number[], degraded: 0 };
  let on = true;
  for (let i = 0; i < 500; i++) await weir.acquire('minute', 'timed');
  const done = finished().finally(() => (on = false));
  for (; on; await sleep(1)) {
    const askedAt = performance.now();
    if ((await weir.acquire('minute', 'timed')).degraded) result.degraded++;
    result.ms.push(performance.now() - askedAt);
  }
  await done.finally(() => weir.close());
  return result;
}
