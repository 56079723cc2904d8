import { Redis } from 'ioredis';
import { TokenBucket } from 'limiter';
import { RateLimiterMemory, RateLimiterRedis } from 'rate-limiter-flexible';
import { connect, type Decision, type Weir } from '../../client/index.js';
import { sum } from '../rows.js';
import { drive, driveAtOnce, keysOf, type Run, type Shape, sequenceOf } from './load.js';

/** A rule as the audit sees it. A window that outlasts the run is a bucket that does not refill. */
export interface Account {
  readonly rule: string;
  readonly perSecond: number;
  /** Undefined where usage runs out too soon to be read afterwards. */
  readonly capacity: number | undefined;
}

export interface Reconciled extends Run {
  /** What the store says it charged. */
  charged: number;
}

const AUDITED = 10_000;
const PLENTY = { points: 1e12, duration: 600 };

/** Of very many keys: the most popular, and an even sample of the rest. */
function sampleOf(keys: readonly string[]): string[] {
  return keys.filter(
    (_, i) => keys.length <= AUDITED || i < AUDITED / 2 || i % Math.ceil((2 * keys.length) / AUDITED) === 0,
  );
}

/** The part of a run's calls that went to these keys. */
function shareOf(sample: readonly string[], sequence: readonly string[], calls: number): number {
  const audited = new Set(sample);
  const hitsIn = (count: number): number => sequence.slice(0, count).filter((key) => audited.has(key)).length;
  return (Math.floor(calls / sequence.length) * hitsIn(sequence.length) + hitsIn(calls % sequence.length)) / calls;
}

async function chargeAll(weir: Weir, rule: string, keys: readonly string[], cost: number): Promise<Decision[]> {
  const decisions: Decision[] = [];
  for (let i = 0; i < keys.length; i += 500) {
    decisions.push(...(await Promise.all(keys.slice(i, i + 500).map((key) => weir.acquire(rule, key, { cost })))));
  }
  return decisions;
}

/** Each bucket starts half empty and never fills, so its level and the time that passed give what was charged. */
export async function weir(addresses: string, account: Account, shape: Shape, atOnce: boolean): Promise<Reconciled> {
  const { rule, perSecond, capacity } = account;
  const keys = keysOf(shape.keys);
  const [sequence, sample] = [sequenceOf(keys, shape), capacity ? sampleOf(keys) : []];
  const auditor = await connect(addresses, { deadlineMs: 10_000 });
  // A window that is half used is decided in the store.
  const before = await chargeAll(auditor, rule, sample, perSecond === 0 ? 1 : (capacity ?? 0) / 2);
  const client = await connect(addresses);
  const run = await (atOnce
    ? driveAtOnce((key) => client.tryLocal(rule, key), sequence, shape)
    : drive((key) => client.acquire(rule, key), sequence, shape));
  await client.close();
  const after = await chargeAll(auditor, rule, sample, 0);
  await auditor.close();
  if (capacity === undefined) return { ...run, charged: run.admitted };
  const charged = after.map(({ remaining, chargedAt }, i) => {
    const refilled = ((chargedAt - before[i]!.chargedAt) * perSecond) / 1000;
    // Charges are whole, and `remaining` is rounded down.
    return before[i]!.remaining + Math.floor(refilled) - remaining;
  });
  return { ...run, charged: sum(charged) / shareOf(sample, sequence, run.calls) };
}

export async function flexible(url: string, pipelining: boolean, shape: Shape): Promise<Reconciled> {
  const keys = keysOf(shape.keys);
  const [sequence, sample] = [sequenceOf(keys, shape), sampleOf(keys)];
  const redis = new Redis(url, { enableAutoPipelining: pipelining });
  const limiter = new RateLimiterRedis({ storeClient: redis, ...PLENTY });
  const run = await drive((key) => limiter.consume(key) as Promise<object>, sequence, shape);
  const charged = sum((await redis.mget(sample.map((key) => limiter.getKey(key)))).map(Number));
  redis.disconnect();
  return { ...run, charged: charged / shareOf(sample, sequence, run.calls) };
}

export async function flexibleInMemory(shape: Shape): Promise<Reconciled> {
  const keys = keysOf(shape.keys);
  const limiter = new RateLimiterMemory(PLENTY);
  const run = await drive((key) => limiter.consume(key) as Promise<object>, keys, shape);
  const states = await Promise.all(keys.map((key) => limiter.get(key)));
  return { ...run, charged: sum(states.map((state) => state!.consumedPoints)) };
}

/** It has no store to agree with. */
export async function bucketsInAMap(shape: Shape): Promise<Reconciled> {
  const keys = keysOf(shape.keys);
  const full = (): TokenBucket =>
    Object.assign(new TokenBucket({ bucketSize: 1e9, tokensPerInterval: 1e8, interval: 1000 }), { content: 1e9 });
  const buckets = new Map(keys.map((key) => [key, full()]));
  const run = await driveAtOnce((key) => buckets.get(key)!.tryRemoveTokens(1), keys, shape);
  return { ...run, charged: run.admitted };
}
