// Optimistic keys: twenty clients share honest and abusive keys, on a calm cluster or through a storm of faults.
import type { Weir } from '../../client/api.js';
import { repeat } from './caller.js';
import { EPOCH } from './clock.js';
import { Cluster, connect, spawn } from './cluster.js';
import { storm } from './faults.js';
import { CALM_FROM } from './plot.js';
import type { Result } from './seed.js';
import { enter, type Process, World, world } from './world.js';

const CLIENTS = 20;
const PER_MS = 4000;
const END = CALM_FROM + 2 * PER_MS;
/** Each key's demand, as a multiple of the limit. */
const DEMANDS = [0.05, 0.2, 0.4, 1.2, 2, 6];
/** One more key, which every client floods at the same moment, when none has lately heard of it. */
const SPIKED = DEMANDS.length;
const SPIKE_EVERY_MS = 1.1 * PER_MS;

interface Call {
  readonly askedAt: number;
  readonly answeredAt: number;
  readonly allowed: boolean;
  readonly degraded: boolean;
}

class Service {
  process!: Process;
  starts = 0;

  constructor(
    private readonly index: number,
    private readonly addresses: readonly string[],
    private readonly limit: number,
    private readonly calls: readonly Call[][],
  ) {
    this.start();
  }

  restart(): string {
    this.process.alive = false;
    this.start();
    return this.process.name;
  }

  private start(): void {
    this.starts++;
    this.process = spawn(`client${this.index}`, 25);
    world.at(world.now + 100, this.process, async () => {
      const weir = await connect(this.addresses);
      for (const [key, demand] of DEMANDS.entries()) {
        repeat((demand * this.limit * 1000) / PER_MS / CLIENTS, END, () => this.call(weir, key));
      }
      for (let at = SPIKE_EVERY_MS * Math.ceil(world.now / SPIKE_EVERY_MS); at < END; at += SPIKE_EVERY_MS) {
        world.at(at, this.process, () => {
          for (let i = 0; i < this.limit / 8; i++) this.call(weir, SPIKED);
        });
      }
    });
  }

  private async call(weir: Weir, key: number): Promise<void> {
    const askedAt = world.now;
    const { allowed, degraded } = await weir.acquire('search', `${key}`);
    world.note(Number(allowed));
    this.calls[key]!.push({ askedAt, answeredAt: world.now, allowed, degraded });
  }
}

/** The most admitted in one period. A call counts in a period that holds both its asking and its answer. */
function busiestPeriod(calls: readonly Call[], aligned: boolean): number {
  const admitted = calls.filter((call) => call.allowed && !call.degraded);
  const periodOf = (time: number) => Math.floor((EPOCH + time) / PER_MS) * PER_MS - EPOCH;
  let most = 0;
  for (const from of new Set(admitted.map(({ askedAt }) => (aligned ? periodOf(askedAt) : askedAt)))) {
    let count = 0;
    for (const call of admitted) if (call.askedAt >= from && call.answeredAt < from + PER_MS) count++;
    most = Math.max(most, count);
  }
  return most;
}

function checkCalm(calls: readonly Call[][], limit: number): void {
  const late = calls.map((ofKey) => ofKey.filter(({ askedAt }) => askedAt >= END - 1.02 * PER_MS));
  const honest = late.slice(0, 2).flat();
  if (honest.some((call) => !call.allowed)) world.fail('promise 2: a call was refused far below the limit');
  const waited = honest.filter((call) => call.answeredAt > call.askedAt).length;
  if (waited > honest.length / 4) world.fail(`recovery: ${waited} of ${honest.length} calls on quiet keys waited`);
  // An excess in the period before is paid back.
  const got = late[SPIKED - 1]!.filter((call) => call.allowed).length;
  if (got < 0.99 * limit - CLIENTS) world.fail(`promise 2: the busiest key got ${got} of ${limit}`);
}

export async function runOptimisticSeed(seed: number): Promise<Result> {
  enter(new World(seed));
  const algorithm = world.pick(['sliding-window', 'sliding-log', 'fixed-window', 'token-bucket'] as const);
  const limit = world.pick([20, 100, 1000]);
  const rule = { algorithm, limit, per: `${PER_MS}ms`, mode: 'optimistic' as const };
  const cluster = new Cluster(world.pick([1, 3]), { limits: { search: rule } });
  const calls = Array.from({ length: SPIKED + 1 }, (): Call[] => []);
  const services = Array.from({ length: CLIENTS }, (_, i) => new Service(i, cluster.addresses, limit, calls));
  const story = [`${algorithm}, ${limit} in ${PER_MS} ms`];
  if (cluster.addresses.length > 1) storm(cluster, services, story);
  await world.run(END + 300, () => {});
  // A client that has started again is a new one.
  const clients = services.reduce((sum, { starts }) => sum + starts, 0);
  const bound = limit * (algorithm === 'token-bucket' ? 2 : 1) + Math.max(limit / 10, clients);
  for (const [key, ofKey] of calls.entries()) {
    const most = busiestPeriod(ofKey, algorithm === 'fixed-window');
    if (most > bound) world.fail(`promise 1: key ${key} got ${most} in one period, past its bound of ${bound}`);
  }
  checkCalm(calls, limit);
  return { failure: world.failure, trace: world.trace, story };
}
