// A service at a steady 2,000 calls a second, with Weir or with rate-limiter-flexible.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { connect } from '../../client/index.js';
import { median } from '../rows.js';
import { cpuSeconds } from '../servers/load.js';
import { type Answer, keysOf, type Shape, sequenceOf } from '../speed/load.js';

/** The last is measured. Its rate makes too few calls to warm a compiler up, and takes so little CPU that it must be long. */
const PHASES = [
  { ms: 5000, callsAMs: 10 },
  { ms: 2000, callsAMs: 2 },
  { ms: 10_000, callsAMs: 2 },
];

export interface Paced {
  medianUs: number;
  /** Of this process and the servers together. */
  cpuUs: number;
}

async function pace(decide: (key: string) => Promise<Answer>, shape: Shape, servers: number[]): Promise<Paced> {
  const keys = sequenceOf(keysOf(shape.keys), shape);
  const pids = [process.pid, ...servers];
  let [next, wrong] = [0, 0];
  let paced: Paced | undefined;
  for (const { ms, callsAMs } of PHASES) {
    const waits = new Float64Array(callsAMs * ms);
    const call = async (i: number): Promise<void> => {
      const askedAt = performance.now();
      const { allowed, degraded } = await decide(keys[next++ % keys.length]!);
      waits[i] = performance.now() - askedAt;
      if (allowed === false || degraded) wrong++;
    };
    const [startedAt, cpuBefore] = [performance.now(), cpuSeconds(pids)];
    let last: Promise<void> | undefined;
    for (let sent = 0; sent < waits.length; await sleep(1)) {
      const due = Math.min(waits.length, (performance.now() - startedAt) * callsAMs);
      while (sent < due) last = call(sent++);
    }
    await last;
    const cpuUs = (1e6 * (cpuSeconds(pids) - cpuBefore)) / waits.length;
    paced = { medianUs: 1000 * median([...waits]), cpuUs };
  }
  if (wrong > 0) throw new Error(`${wrong} calls were refused or degraded`);
  return paced!;
}

export async function weir(address: string, rule: string, shape: Shape, servers: number[]): Promise<Paced> {
  const client = await connect(address);
  const paced = await pace((key) => client.acquire(rule, key), shape, servers);
  await client.close();
  return paced;
}

export async function flexible(url: string, pipelining: boolean, shape: Shape, servers: number[]): Promise<Paced> {
  const redis = new Redis(url, { enableAutoPipelining: pipelining });
  const limiter = new RateLimiterRedis({ storeClient: redis, points: 1e5, duration: 60 });
  const paced = await pace((key) => limiter.consume(key) as Promise<object>, shape, servers);
  redis.disconnect();
  return paced;
}

/** The load generator's own cost, which is in every other figure. */
export function nothing(shape: Shape): Promise<Paced> {
  return pace(async () => ({}), shape, []);
}
