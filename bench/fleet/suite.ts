import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { LEASE_LIFETIME_MS } from '../../core/leases/terms.js';
import { steadyNow } from '../../runtime/clock.js';
import { startCluster } from '../../test/rig/servers.js';
import { redisCommands } from '../redis-commands.js';
import { percent, type Row, sum, whole } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as clients from './clients.js';

const RATE = 10_000;
const BURST = 1000;
const CLIENTS = 20;
const PROCESSES = 4;
const RUN_MS = 10_000;

interface Result {
  outcomes: clients.Outcome[];
  /** Every admission's time, ascending. */
  times: Float64Array;
  offered: number;
  commands: number;
}

function spread(total: number, weight: (client: number) => number): number[] {
  const weights = Array.from({ length: CLIENTS }, (_, client) => weight(client));
  return weights.map((each) => (each * total) / sum(weights));
}

const even = (total: number): number[] => spread(total, () => 1);
const skewed = (total: number, shift: number): number[] => spread(total, (i) => (((i + shift) % CLIENTS) + 1) ** -1.5);

const DEMANDS: Record<string, (total: number) => clients.Phase[]> = {
  even: (total) => [{ ms: RUN_MS, rates: even(total) }],
  skewed: (total) => [{ ms: RUN_MS, rates: skewed(total, 0) }],
  moving: (total) => [0, 4, 8, 12, 16].map((shift) => ({ ms: RUN_MS / 5, rates: skewed(total, shift) })),
};

/** By bisection, so that the check shares no code with what it checks. */
function fairRates(demands: readonly number[]): number[] {
  let [low, high] = [0, RATE];
  while (high - low > 1e-6) {
    const level = (low + high) / 2;
    if (sum(demands.map((demand) => Math.min(demand, level))) > RATE) high = level;
    else low = level;
  }
  return demands.map((demand) => Math.min(demand, low));
}

/** The most by which any interval's admissions exceed the rate. */
function worstExcess(times: Float64Array): number {
  let [level, worst, last] = [0, 0, 0];
  for (const time of times) {
    level = Math.max(0, level - ((time - last) * RATE) / 1000) + 1;
    worst = Math.max(worst, level);
    last = time;
  }
  return worst;
}

function busiestSecond(times: Float64Array): number {
  let [first, most] = [0, 0];
  for (let i = 0; i < times.length; i++) {
    while (times[i]! - times[first]! >= 1000) first++;
    most = Math.max(most, i - first + 1);
  }
  return most;
}

function* overloadRows(
  name: string,
  phases: readonly clients.Phase[],
  { outcomes, times, ...run }: Result,
): Iterable<Row> {
  const what = `3× overload, ${name}`;
  const over = times.filter((time, i) => i + 1 > BURST + (time * RATE) / 1000).length;
  const used = times.length / (BURST + (Math.max(RUN_MS, times.at(-1)!) * RATE) / 1000);
  const peak = busiestSecond(times) / (BURST + RATE);
  const errors = outcomes.map(({ admittedAt }, client) => {
    const fair = phases.map(({ ms }, phase) => {
      const demands = outcomes.map((outcome) => (outcome.offeredByPhase[phase]! * 1000) / ms);
      return (fairRates(demands)[client]! * ms) / 1000;
    });
    return Math.abs(admittedAt.length / sum(fair) - 1);
  });
  yield { what: `${what}: admissions past burst + rate × elapsed`, measured: `${over}`, target: '0', met: over === 0 };
  yield { what: `${what}: limit used`, measured: percent(used), target: 'at least 99%', met: used >= 0.99 };
  yield {
    what: `${what}: busiest second, of burst + rate`,
    measured: percent(peak),
    target: 'at most 105%',
    met: peak <= 1.05,
  };
  const worst = Math.max(...errors);
  yield {
    what: `${what}: furthest client from its fair share`,
    measured: percent(worst),
    target: 'within 5%',
    met: worst <= 0.05,
  };
  yield commandsRow(what, run);
}

function commandsRow(what: string, { commands, offered }: Pick<Result, 'commands' | 'offered'>): Row {
  const each = commands / offered;
  return {
    what: `${what}: Redis commands per decision`,
    measured: each.toFixed(4),
    target: 'under 0.05',
    met: each < 0.05,
  };
}

export async function* fleet(): AsyncIterable<Row> {
  const cluster = await startCluster({ limits: { fleet: { limit: RATE, per: '1s', burst: BURST } } }, 3);
  const redis = new Redis(cluster.redis.url);
  const each = CLIENTS / PROCESSES;
  const workers = Array.from({ length: PROCESSES }, () =>
    startWorker<typeof clients>(new URL('clients.js', import.meta.url)),
  );
  await Promise.all(
    workers.map((worker, w) =>
      worker.run(
        'open',
        Array.from({ length: each }, (_, i) => cluster.nodes[(w * each + i) % 3]!.address),
      ),
    ),
  );
  // Each run has a fresh key, and starts once the leases of the last have ended.
  const run = async (key: string, phases: readonly clients.Phase[]): Promise<Result> => {
    const startAt = steadyNow() + 2 * LEASE_LIFETIME_MS + 200;
    const before = sleep(startAt - steadyNow() - 100).then(() => redisCommands(redis));
    const outcomes = (
      await Promise.all(workers.map((worker, w) => worker.run('offer', key, startAt, phases, w * each)))
    ).flat();
    const degraded = sum(outcomes.map((outcome) => outcome.degraded));
    if (degraded > 0 && key !== 'warm-up')
      throw new Error(`the run ${key} does not count: ${degraded} decisions were degraded`);
    return {
      outcomes,
      times: Float64Array.from(outcomes.flatMap((outcome) => outcome.admittedAt)).sort(),
      offered: sum(outcomes.flatMap((outcome) => outcome.offeredByPhase)),
      commands: (await redisCommands(redis)) - (await before),
    };
  };

  await run('warm-up', [{ ms: 3000, rates: even(3 * RATE) }]);
  for (const [name, demand] of Object.entries(DEMANDS)) {
    yield* overloadRows(name, demand(3 * RATE), await run(name, demand(3 * RATE)));
  }

  const spikes = [100, 300, 900, 1500].flatMap((quietMs) => [
    { ms: 1000, rates: even(0.9 * RATE) },
    { ms: quietMs, rates: even(0) },
    { ms: 300, rates: even(6 * RATE) },
  ]);
  const excess = worstExcess((await run('spike', spikes)).times);
  const bound = BURST + (RATE * LEASE_LIFETIME_MS) / 1000;
  yield {
    what: 'Quiet, then a spike: most admitted beyond the rate in any interval',
    measured: whole(excess),
    target: `at most ${whole(bound)}`,
    met: excess <= bound,
  };

  for (const [name, demand] of Object.entries(DEMANDS)) {
    const under = await run(`under ${name}`, demand(0.8 * RATE));
    const refused = 1 - under.times.length / under.offered;
    yield {
      what: `80% load, ${name}: refused`,
      measured: percent(refused, 3),
      target: 'under 0.1%',
      met: refused < 0.001,
    };
    yield commandsRow(`80% load, ${name}`, under);
  }
  await Promise.all(workers.map((worker) => worker.stop()));
  redis.disconnect();
  await cluster.stop();
}
