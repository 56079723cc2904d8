// Leased windows: traffic swings between far below the limit and far above it, through a storm of faults.
import type { Weir } from '../../client/api.js';
import { repeat } from './caller.js';
import { EPOCH } from './clock.js';
import { Cluster, connect, spawn } from './cluster.js';
import { storm } from './faults.js';
import { CALM_FROM, STORM_UNTIL } from './plot.js';
import type { Result } from './seed.js';
import { enter, type Process, World, world } from './world.js';

const CLIENTS = 3;
/** In tokens a second. */
const RATE = 300;
const LIGHT = 0.2;
const HEAVY = 3;
const LIGHT_UNTIL = CALM_FROM + 1500;
const END = LIGHT_UNTIL + 4400;

interface Call {
  readonly askedAt: number;
  readonly answeredAt: number;
  readonly allowed: boolean;
  readonly degraded: boolean;
  readonly local: boolean;
}

/** A service whose calls come at `load()` times its share of the rate. */
class Service {
  process!: Process;

  constructor(
    private readonly index: number,
    private readonly addresses: readonly string[],
    private readonly load: () => number,
    private readonly calls: Call[],
  ) {
    this.start();
  }

  restart(): string {
    this.process.alive = false;
    this.start();
    return this.process.name;
  }

  private start(): void {
    this.process = spawn(`client${this.index}`, 0);
    world.at(world.now + 100, this.process, async () => {
      const weir = await connect(this.addresses);
      repeat((HEAVY * RATE) / CLIENTS, END, () => world.random() < this.load() / HEAVY && this.call(weir));
    });
  }

  private async call(weir: Weir): Promise<void> {
    const askedAt = world.now;
    const { allowed, degraded } = await weir.acquire('window', '');
    world.note(Number(allowed));
    this.calls.push({ askedAt, answeredAt: world.now, allowed, degraded, local: world.now === askedAt });
  }
}

/** A call was admitted at some time from its asking to its answer, so it counts in a period that holds both. */
function checkBound(calls: readonly Call[], limit: number, perMs: number, aligned: boolean): void {
  const admitted = calls.filter((call) => call.allowed && !call.degraded);
  const periodOf = (time: number) => Math.floor((EPOCH + time) / perMs) * perMs - EPOCH;
  for (const from of new Set(admitted.map(({ askedAt }) => (aligned ? periodOf(askedAt) : askedAt)))) {
    let count = 0;
    for (const call of admitted) if (call.askedAt >= from && call.answeredAt < from + perMs) count++;
    if (count > limit) world.fail(`promise 1: ${count} admitted in the period from ${from.toFixed(1)} ms, of ${limit}`);
  }
}

function checkDelivery(calls: readonly Call[], limit: number, perMs: number): void {
  const between = (from: number, until: number) => calls.filter(({ askedAt }) => askedAt >= from && askedAt < until);
  const light = between(LIGHT_UNTIL - 500, LIGHT_UNTIL);
  if (light.some((call) => !call.allowed)) world.fail('promise 2: a call was refused far below the limit');
  if (!light.some((call) => call.local)) world.fail('recovery: a key far below its limit is not leased');
  if (perMs > 1000) return;
  // Under overload the admissions come in waves, each a period and a slot after the last.
  const waves = between(END - 3.03 * perMs, END).filter((call) => call.allowed).length;
  if (waves < 0.99 * 3 * limit) world.fail(`promise 2: the fleet got ${waves} of ${3 * limit}`);
}

export async function runWindowSeed(seed: number): Promise<Result> {
  enter(new World(seed));
  const algorithm = world.pick(['sliding-window', 'sliding-window', 'fixed-window'] as const);
  const perMs = world.pick([1000, 1000, 4000]);
  const limit = (RATE * perMs) / 1000;
  const cluster = new Cluster(world.pick([2, 3]), { limits: { window: { algorithm, limit, per: `${perMs}ms` } } });
  const [lightMs, heavyMs] = [world.between(1200, 2500), world.between(500, 1500)];
  const load = () => {
    const heavy = world.now < STORM_UNTIL ? world.now % (lightMs + heavyMs) > lightMs : world.now >= LIGHT_UNTIL;
    return heavy ? HEAVY : LIGHT;
  };
  const calls: Call[] = [];
  const services = Array.from({ length: CLIENTS }, (_, i) => new Service(i, cluster.addresses, load, calls));
  const story = [`${algorithm}, ${limit} in ${perMs} ms`];
  storm(cluster, services, story);
  await world.run(END + 300, () => {});
  checkBound(calls, limit, perMs, algorithm === 'fixed-window');
  checkDelivery(calls, limit, perMs);
  return { failure: world.failure, trace: world.trace, story };
}
