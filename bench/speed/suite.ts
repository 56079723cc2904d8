import { Redis } from 'ioredis';
import { type Cluster, startCluster } from '../../test/rig/servers.js';
import { clearCounters } from '../clear-counters.js';
import { redisCommands } from '../redis-commands.js';
import { chosen, inTurns, median, type Row, ratioRow, whole } from '../rows.js';
import { startWorker, type Worker } from '../worker.js';
import type * as contenders from './contenders.js';
import type { Shape } from './load.js';

type Contender = (worker: Worker<typeof contenders>, cluster: Cluster) => Promise<contenders.Reconciled>;
/** The best of them counts. */
type Side = readonly string[];

const LIMITS = {
  leased: { limit: 1e8, per: '1s', burst: 1e11 },
  exact: { limit: 1000, per: '1s', burst: 1e6, mode: 'exact' },
  minute: { limit: 1e6, per: '1m', mode: 'exact' },
  second: { limit: 1e6, per: '1s', mode: 'exact' },
  five: { limit: 1e6, per: '5s', mode: 'exact' },
  plain: { limit: 1e10, per: '1m' },
  optimistic: { limit: 1e10, per: '1m', mode: 'optimistic' },
} as const;
const LEASED: contenders.Account = { rule: 'leased', perSecond: LIMITS.leased.limit, capacity: LIMITS.leased.burst };
const EXACT: contenders.Account = { rule: 'exact', perSecond: LIMITS.exact.limit, capacity: LIMITS.exact.burst };
const MINUTE: contenders.Account = { rule: 'minute', perSecond: 0, capacity: LIMITS.minute.limit };
const PLAIN: contenders.Account = { rule: 'plain', perSecond: 0, capacity: LIMITS.plain.limit };

/** A window that has turned over by the end of the warm-up has no count to compare. */
const turnedOver = (rule: keyof typeof LIMITS): contenders.Account => ({ rule, perSecond: 0, capacity: undefined });

/** By name, so that a contender in several rows runs once a round. */
const FIELD = new Map<string, Contender>();

function enter(name: unknown[], contender: Contender): Side {
  FIELD.set(JSON.stringify(name), contender);
  return [JSON.stringify(name)];
}

const weir = (account: contenders.Account, shape: Shape, atOnce: boolean = false): Side =>
  enter([account.rule, shape, atOnce], (worker, { addresses }) =>
    worker.run('weir', addresses, account, shape, atOnce),
  );
const onRedis = (shape: Shape): Side =>
  [true, false].flatMap((pipelining) =>
    enter(['flexible', shape, pipelining], (worker, { redis }) => worker.run('flexible', redis.url, pipelining, shape)),
  );
const inMemory = (job: 'flexibleInMemory' | 'bucketsInAMap', shape: Shape): Side =>
  enter([job, shape], (worker) => worker.run(job, shape));

const alone = (keys: number): Shape => ({ keys, inFlight: 1 });
const WIDE: Shape = { keys: 10_000, inFlight: 512 };
const NARROW: Shape = { keys: 10_000, inFlight: 64 };
const SINGLE: Shape = { keys: 10_000, inFlight: 1, timed: true };
const ZIPF: Shape = { keys: 1_000_000, zipf: true, inFlight: 512 };
const PAUSING: Shape = { keys: 50, inFlight: 1, spellMs: 1000 };
const HOT = weir(LEASED, alone(100));
const FLEXIBLE = 'rate-limiter-flexible';

/** `most` makes the target a ceiling on the cost. */
const CONTESTS: readonly { what: string; ours: Side; theirs: Side; target: number; most?: 'latency' | 'cost' }[] = [
  ...[
    { inFlight: 1, target: 100 },
    { inFlight: 512, target: 40 },
  ].map(({ inFlight, target }) => ({
    what: `Plain rule, 20 busy keys, ${inFlight} in flight, against ${FLEXIBLE} on Redis`,
    ours: weir(PLAIN, { keys: 20, inFlight }),
    theirs: onRedis({ keys: 20, inFlight }),
    target,
  })),
  {
    what: `await acquire, a token bucket with pauses, against ${FLEXIBLE} in memory`,
    ours: weir(LEASED, PAUSING),
    theirs: inMemory('flexibleInMemory', PAUSING),
    target: 2,
  },
  {
    what: 'tryLocal, a token bucket with pauses, against limiter',
    ours: weir(LEASED, PAUSING, true),
    theirs: inMemory('bucketsInAMap', PAUSING),
    target: 2,
  },
  ...[100, 10_000].flatMap((keys) => [
    {
      what: `tryLocal, ${whole(keys)} leased keys, against limiter`,
      ours: weir(LEASED, alone(keys), true),
      theirs: inMemory('bucketsInAMap', alone(keys)),
      target: 2,
    },
    {
      what: `await acquire, ${whole(keys)} leased keys, against ${FLEXIBLE} in memory`,
      ours: weir(LEASED, alone(keys)),
      theirs: inMemory('flexibleInMemory', alone(keys)),
      target: 2,
    },
  ]),
  {
    what: `await acquire, 100 leased keys, against ${FLEXIBLE} on Redis`,
    ours: HOT,
    theirs: onRedis(WIDE),
    target: 50,
  },
  {
    what: `Exact, 512 in flight, against ${FLEXIBLE} on Redis`,
    ours: weir(EXACT, WIDE),
    theirs: onRedis(WIDE),
    target: 4,
  },
  { what: 'Exact, 64 in flight, against the same', ours: weir(EXACT, NARROW), theirs: onRedis(NARROW), target: 2 },
  { what: 'Zipf on a million keys, against the same', ours: weir(LEASED, ZIPF), theirs: onRedis(ZIPF), target: 6 },
  {
    what: 'Optimistic, Zipf on a million keys, against the same',
    ours: weir({ ...PLAIN, rule: 'optimistic' }, ZIPF),
    theirs: onRedis(ZIPF),
    target: 8,
  },
  {
    what: 'Exact, 1 in flight: median latency in µs, against the same',
    ours: weir(EXACT, SINGLE),
    theirs: onRedis(SINGLE),
    target: 4,
    most: 'latency',
  },
  ...Object.entries({
    '1m, newly begun': weir(MINUTE, WIDE),
    '1m, in long use': weir(turnedOver('minute'), { ...WIDE, warmUpMs: 60_000 }),
    '1s': weir(turnedOver('second'), WIDE),
    '5s': weir(turnedOver('five'), WIDE),
  }).map(([window, ours]) => ({
    what: `Exact sliding window of ${window}: cost, against the token bucket`,
    ours,
    theirs: weir(EXACT, WIDE),
    target: 1.5,
    most: 'cost' as const,
  })),
];

/** A run counts only if nearly all of it was admitted, by the store, and the store agrees to within 0.1%. */
function checked(name: string, run: contenders.Reconciled): contenders.Reconciled {
  if (run.admitted < 0.99 * run.calls || run.degraded > 0 || !(Math.abs(run.charged / run.admitted - 1) <= 0.001)) {
    throw new Error(`${name} does not count: ${JSON.stringify(run)}`);
  }
  return run;
}

export async function* speed(): AsyncIterable<Row> {
  const contests = CONTESTS.filter(({ what }) => chosen(what));
  const cluster = await startCluster({ limits: LIMITS }, 3);
  const redis = new Redis(cluster.redis.url);
  const runs = await inTurns(
    [...new Set(contests.flatMap(({ ours, theirs }) => [...ours, ...theirs]))],
    async (name) => {
      await clearCounters(redis);
      const before = await redisCommands(redis);
      const worker = startWorker<typeof contenders>(new URL('contenders.js', import.meta.url));
      const run = await FIELD.get(name)!(worker, cluster);
      // First, or a run that does not count would leave its worker, and the suite would never exit.
      await worker.stop();
      return { ...checked(name, run), commands: (await redisCommands(redis)) - before };
    },
  );
  redis.disconnect();
  await cluster.stop();

  for (const { what, ours, theirs, target, most } of contests) {
    const rates = (name: string): number[] => runs.get(name)!.map((run) => run.perSecond);
    const [mine, best] = [ours, theirs].map((side) => {
      const name = side.toSorted((a, b) => median(rates(b)) - median(rates(a)))[0]!;
      return most === 'latency' ? runs.get(name)!.map((run) => run.medianUs) : rates(name);
    }) as [number[], number[]];
    yield most === 'cost'
      ? ratioRow(what, best, mine, { most: target })
      : ratioRow(what, mine, best, most ? { most: target } : { least: target });
  }
  const each = runs.get(HOT[0]!)?.map(({ commands, calls }) => commands / calls);
  if (each === undefined) return;
  const measured = `1 in ${whole(1 / Math.max(...each))}`;
  yield {
    what: 'Redis commands per decision on leased keys',
    measured,
    target: 'under 0.05',
    met: Math.max(...each) < 0.05,
  };
}
