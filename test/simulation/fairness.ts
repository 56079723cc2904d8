// Twenty clients on three nodes ask for three times a limit. The seed's number picks a case, so that any run of as many
// seeds as there are cases has each once. `--only PATTERN` picks among the cases by name, and `--figures` shows them all.
import { percent, percentile } from '../../bench/rows.js';
import {
  describeShare,
  LEAST_USED,
  localPart,
  MOST_DISTANCE,
  PROMPT_MS,
  paidOf,
  sharesOf,
  stopsOf,
  usedOf,
} from '../rig/fairness/figures.js';
import { evenCalls, floodCalls, isLight, type Span, type Traffic, tenantCalls } from '../rig/fairness/traffic.js';
import { ALGORITHMS, type Algorithm, type Cancellable, Fleet, START } from './fairness/fleet.js';
import { kill } from './network.js';
import type { Result } from './seed.js';
import { enter, World, world } from './world.js';

/** Shards have owners again within 5 s of a fault. */
const RECOVERY_MS = 6000;

type Twist = 'cancelling' | 'owner killed' | 'owner hung';

interface Outcome {
  readonly failures: readonly (string | false)[];
  readonly figures: string;
}

function trafficUntil(until: number, maxWaitMs: number | undefined): Traffic {
  return { from: START, until, maxWaitMs, random: () => world.random() };
}

/** A quarter as many calls again, which give up. Most do so early, when a light tenant's answer may be on its way. */
function quitters(calls: readonly Cancellable[]): Cancellable[] {
  return calls
    .filter(() => world.random() < 0.25)
    .map((call) => ({ ...call, cancelAfterMs: call.maxWaitMs! * world.random() ** 4 }));
}

function strikeOwner(fleet: Fleet, twist: Twist): Span {
  const from = START + world.between(2000, 3000);
  world.at(from, world.outside, () => {
    const { process } = fleet.owner;
    if (twist === 'owner killed') kill(process);
    else process.pausedUntil = from + world.between(500, RECOVERY_MS - 1000);
  });
  return { from, until: from + RECOVERY_MS };
}

/** A cancelled wait that cost anything would show as a part of the limit that no caller got. */
async function tenants(algorithm: Algorithm, waiting: boolean, twist?: Twist): Promise<Outcome> {
  const capacity = { limit: 100, perMs: 500 };
  const fleet = new Fleet(algorithm, capacity);
  const fault = twist?.startsWith('owner') ? strikeOwner(fleet, twist) : undefined;
  const maxWaitMs = waiting ? (fault ? RECOVERY_MS + 2000 : 4000) : undefined;
  const from = (fault?.until ?? START) + 2000;
  const span = { from, until: from + 100 * capacity.perMs };
  const traffic = trafficUntil(span.until, maxWaitMs);
  fleet.plan(tenantCalls(capacity, traffic));
  if (twist === 'cancelling') fleet.plan(quitters(tenantCalls(capacity, traffic)));
  const broken = await fleet.run(span.until, maxWaitMs, fault);

  const { answers, cancelled } = fleet;
  const shares = sharesOf(answers, capacity, span);
  const used = usedOf(answers, capacity, span);
  // These have the time to outlast the fault, and are within their share.
  const stranded = answers.filter(
    (answer) => fault && waiting && isLight(answer) && answer.answeredAt >= fault.from && answer.askedAt < fault.until,
  );
  const dropped = stranded.filter(({ allowed }) => !allowed).length;
  const degraded = answers.filter((answer) => answer.allowed && answer.degraded).length;
  return {
    failures: [
      ...broken,
      Math.abs(shares[0]!.distance) > MOST_DISTANCE && 'promise 2: a tenant is far from its share',
      used < LEAST_USED && 'promise 2: the limit is not used',
      dropped > 0 && `promise 5: ${dropped} of ${stranded.length} light waiters were refused as the owner changed`,
    ],
    figures:
      `used ${percent(used)}, furthest ${shares.slice(0, 3).map(describeShare).join(' ')}` +
      (twist === 'cancelling' ? `, ${cancelled} cancelled` : '') +
      (fault ? `, struck at ${fault.from.toFixed(0)} ms, ${degraded} admitted degraded` : ''),
  };
}

async function flood(algorithm: Algorithm, waiting: boolean): Promise<Outcome> {
  const capacity = { limit: 500, perMs: 1000 };
  const fleet = new Fleet(algorithm, capacity, true);
  const floodAt = START + world.between(2000, 3000);
  const traffic = trafficUntil(floodAt + 8000, waiting ? 2000 : undefined);
  fleet.plan(floodCalls(capacity, traffic, floodAt));
  const broken = await fleet.run(traffic.until, traffic.maxWaitMs);

  const { calls, refused, p99Ms } = paidOf(fleet.answers, floodAt);
  const used = usedOf(fleet.answers, capacity, { from: floodAt + 2000, until: traffic.until });
  return {
    failures: [
      ...broken,
      refused > 0 && 'promise 2: paid calls were refused within their share',
      p99Ms >= PROMPT_MS && 'promise 2: paid calls waited',
    ],
    figures: `${refused} of ${calls} paid calls refused, p99 wait ${p99Ms.toFixed(1)} ms, used ${percent(used)}`,
  };
}

/** `demand` is a multiple of the limit. Far below it, a key that can be leased is. */
async function pauses(algorithm: Algorithm, waiting: boolean, demand: number): Promise<Outcome> {
  // A period is shorter than a pause, so that even a window has admitted just before each.
  const [pauseMs, capacity] = [300, { limit: Math.round(200 / demand), perMs: 250 }];
  const fleet = new Fleet(algorithm, capacity);
  const pausedAt = Array.from({ length: 10 }, (_, i) => START + 2000 + 1300 * i + world.between(0, 250));
  const traffic = trafficUntil(pausedAt.at(-1)! + pauseMs, waiting ? 1000 : undefined);
  fleet.plan(evenCalls(capacity, traffic, demand));
  for (const at of pausedAt) fleet.pauseAt(at, pauseMs);
  const broken = await fleet.run(traffic.until, traffic.maxWaitMs);

  const { lagsMs, before } = stopsOf(fleet.answers, pausedAt, pauseMs);
  const p99Ms = percentile(lagsMs, 99);
  return {
    failures: [
      ...broken,
      p99Ms >= PROMPT_MS && 'pause: a client went on admitting',
      before.some((answers) => answers.length === 0) && 'pause: nothing was admitted before one',
    ],
    figures: `all stop in ${p99Ms.toFixed(1)} ms at p99, ${percent(localPart(before.flat()), 0)} of admissions were local`,
  };
}

type Case = readonly [name: string, run: () => Promise<Outcome>];

function casesOf(algorithm: Algorithm): Case[] {
  const bothWays = (name: string, run: (waiting: boolean) => Promise<Outcome>): Case[] => [
    [`${name}, ${algorithm}, waiting`, () => run(true)],
    [`${name}, ${algorithm}, no wait`, () => run(false)],
  ];
  const twisted = (twist: Twist): Case => [
    `tenants, ${algorithm}, waiting, ${twist}`,
    () => tenants(algorithm, true, twist),
  ];
  return [
    ...bothWays('tenants', (waiting) => tenants(algorithm, waiting)),
    ...(['cancelling', 'owner killed', 'owner hung'] as const).map(twisted),
    ...bothWays('flood', (waiting) => flood(algorithm, waiting)),
    ...bothWays('pause', (waiting) => pauses(algorithm, waiting, 3)),
    [`pause, ${algorithm}, under the limit`, () => pauses(algorithm, false, 0.2)],
  ];
}

const CASES = ALGORITHMS.flatMap(casesOf);

/** Undefined if the seed's case does not match `only`. */
export async function runFairnessSeed(seed: number, only: RegExp): Promise<Result | undefined> {
  const [name, run] = CASES.at((seed - 1) % CASES.length)!;
  if (!only.test(name)) return undefined;
  enter(new World(seed));
  const outcome = await run();
  const figures = `${name}: ${outcome.figures}`;
  // A run that was cut short has no figures worth judging.
  const failure = world.failure ?? outcome.failures.filter(Boolean).join('; ');
  return { failure: failure ? `${failure} [${figures}]` : undefined, trace: world.trace, story: [], figures };
}
