import { Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { connect, type Decision, type Weir } from '../../client/index.js';
import { sum } from '../rows.js';
import { drive, keysOf, type Run } from './load.js';

export interface Bucket {
  readonly rule: string;
  readonly perSecond: number;
  readonly burst: number;
}

export interface Reconciled extends Run {
  /** What the store says it charged. */
  charged: number;
}

async function chargeAll(weir: Weir, rule: string, keys: readonly string[], cost: number): Promise<Decision[]> {
  const decisions: Decision[] = [];
  for (let i = 0; i < keys.length; i += 500) {
    decisions.push(...(await Promise.all(keys.slice(i, i + 500).map((key) => weir.acquire(rule, key, { cost })))));
  }
  return decisions;
}

/** Each bucket starts half empty and never fills, so its level and the time that passed give what was charged. */
export async function weir(addresses: string, bucket: Bucket, keyCount: number, inFlight: number): Promise<Reconciled> {
  const { rule, perSecond, burst } = bucket;
  const keys = keysOf(keyCount);
  const auditor = await connect(addresses);
  const before = await chargeAll(auditor, rule, keys, burst / 2);
  const client = await connect(addresses);
  const run = await drive((key) => client.acquire(rule, key), keys, inFlight);
  await client.close();
  const after = await chargeAll(auditor, rule, keys, 0);
  await auditor.close();
  // `remaining` is rounded down, by half a token on average.
  const charged = after.map(({ remaining, chargedAt }, i) => {
    const refilled = ((chargedAt - before[i]!.chargedAt) * perSecond) / 1000;
    return before[i]!.remaining + refilled - (remaining + 0.5);
  });
  return { ...run, charged: sum(charged) };
}

export async function flexible(
  url: string,
  pipelining: boolean,
  keyCount: number,
  inFlight: number,
): Promise<Reconciled> {
  const keys = keysOf(keyCount);
  const redis = new Redis(url, { enableAutoPipelining: pipelining });
  const limiter = new RateLimiterRedis({ storeClient: redis, points: 1e9, duration: 600 });
  const run = await drive((key) => limiter.consume(key) as Promise<object>, keys, inFlight);
  const charged = sum((await redis.mget(keys.map((key) => limiter.getKey(key)))).map(Number));
  redis.disconnect();
  return { ...run, charged };
}
