// The rows that play planned calls: tenants' shares, paid calls in a flood, and pauses.
import type { RulesDocument } from '../../core/rules/rules.js';
import {
  admissionsOf,
  bucketExcess,
  describeShare,
  LEAST_USED,
  localPart,
  MOST_DISTANCE,
  PROMPT_MS,
  paidOf,
  sharesOf,
  stopsOf,
  usedOf,
  windowExcess,
} from '../../test/rig/fairness/figures.js';
import {
  type Answer,
  type Capacity,
  CLIENTS,
  evenCalls,
  floodCalls,
  PRIORITIES,
  type Traffic,
  tenantCalls,
} from '../../test/rig/fairness/traffic.js';
import { chosen, percent, percentile, type Row } from '../rows.js';
import type { Script } from './clients.js';
import { type Clients, play } from './fleet.js';

const TENANTS: Capacity = { limit: 100, perMs: 500 };
const FLOOD: Capacity = { limit: 200, perMs: 1000 };
const PAUSED = [
  // A lease that a pause has ended takes a while to come back.
  { name: 'leased', limit: 4000, demand: 0.25, maxWaitMs: undefined, everyMs: 750 },
  { name: 'exact', limit: 1000, demand: 0.1, maxWaitMs: undefined, everyMs: 250 },
  { name: 'contended', limit: 30, demand: 3, maxWaitMs: 500, everyMs: 250 },
] as const;
/** The longest that an answer is taken to need from the store to its caller. */
const LAG_MS = 100;

export const CONTENDED_RULES: NonNullable<RulesDocument['limits']> = {
  'tenants-bucket': { limit: TENANTS.limit, per: `${TENANTS.perMs}ms`, algorithm: 'token-bucket' },
  'tenants-window': { limit: TENANTS.limit, per: `${TENANTS.perMs}ms` },
  'flood-bucket': { limit: FLOOD.limit, per: `${FLOOD.perMs}ms`, algorithm: 'token-bucket', priorities: PRIORITIES },
  'flood-window': { limit: FLOOD.limit, per: `${FLOOD.perMs}ms`, priorities: PRIORITIES },
  ...Object.fromEntries(
    PAUSED.map(({ name, limit }) => [
      `pause-${name}`,
      { limit, per: '1s', algorithm: 'token-bucket', mode: name === 'exact' ? 'exact' : 'leased' },
    ]),
  ),
};

interface Case {
  readonly what: string;
  readonly rule: string;
  readonly key: string;
  readonly waiting: boolean;
}

function casesOf(title: string): Case[] {
  return ['bucket', 'window']
    .flatMap((kind) =>
      ['waiting', 'no wait'].map((key) => ({
        what: `${title}, ${kind}, ${key}`,
        rule: `${title.toLowerCase()}-${kind}`,
        key,
        waiting: key === 'waiting',
      })),
    )
    .filter(({ what }) => chosen(what));
}

function trafficUntil(until: number, maxWaitMs: number | undefined): Traffic {
  return { from: 0, until, maxWaitMs, random: Math.random };
}

function excessRow({ what, rule }: Case, answers: readonly Answer[], capacity: Capacity): Row {
  const admissions = admissionsOf(answers, () => LAG_MS);
  const over = rule.endsWith('bucket') ? bucketExcess(admissions, capacity, 0) : windowExcess(admissions, capacity);
  return { what: `${what}: tokens over the limit`, measured: `${over}`, target: '0', met: over === 0 };
}

/** Gets the code of nodes and clients compiled, which would otherwise show as waits. */
export async function warmUp(fleet: readonly Clients[]): Promise<void> {
  const scripts = ['flood-bucket', 'flood-window'].flatMap((rule) =>
    [200, undefined].map((maxWaitMs) => {
      return { rule, key: `warm-up ${maxWaitMs}`, calls: floodCalls(FLOOD, trafficUntil(3000, maxWaitMs), 0) };
    }),
  );
  await play(fleet, 'Warm-up', scripts);
}

/** Two keys at a time: four would saturate two cores, with nine processes on them. */
function inPairs(title: string): Case[][] {
  const cases = casesOf(title);
  const pairs = [true, false].map((bucketWaits) =>
    cases.filter(({ rule, waiting }) => (rule.endsWith('bucket') === waiting) === bucketWaits),
  );
  return pairs.filter((pair) => pair.length > 0);
}

export async function* tenantRows(fleet: readonly Clients[]): AsyncIterable<Row> {
  for (const cases of inPairs('Tenants')) yield* playTenants(fleet, cases);
}

export async function* floodRows(fleet: readonly Clients[]): AsyncIterable<Row> {
  for (const cases of inPairs('Flood')) yield* playFlood(fleet, cases);
}

async function* playTenants(fleet: readonly Clients[], cases: readonly Case[]): AsyncIterable<Row> {
  const span = { from: 2000, until: 2000 + Number(process.env.PERIODS ?? 100) * TENANTS.perMs };
  const scripts = cases.map(({ rule, key, waiting }) => {
    return { rule, key, calls: tenantCalls(TENANTS, trafficUntil(span.until, waiting ? 3000 : undefined)) };
  });
  const { played, health } = await play(fleet, 'Tenants', scripts);
  for (const [i, each] of cases.entries()) {
    const { answers } = played[i]!;
    const furthest = sharesOf(answers, TENANTS, span)[0]!;
    const used = usedOf(answers, TENANTS, span);
    yield {
      what: `${each.what}: furthest from its max-min share`,
      measured: describeShare(furthest),
      target: 'within 5%',
      met: Math.abs(furthest.distance) <= MOST_DISTANCE,
    };
    yield {
      what: `${each.what}: limit used`,
      measured: percent(used),
      target: 'at least 99%',
      met: used >= LEAST_USED,
    };
    yield excessRow(each, answers, TENANTS);
  }
  yield health;
}

async function* playFlood(fleet: readonly Clients[], cases: readonly Case[]): AsyncIterable<Row> {
  const [floodAt, until] = [2500, 8500];
  const scripts = cases.map(({ rule, key, waiting }) => {
    return { rule, key, calls: floodCalls(FLOOD, trafficUntil(until, waiting ? 2000 : undefined), floodAt) };
  });
  const { played, health } = await play(fleet, 'Flood', scripts);
  for (const [i, each] of cases.entries()) {
    const { what } = each;
    const { answers } = played[i]!;
    const { calls, refused, p99Ms } = paidOf(answers, floodAt);
    const used = usedOf(answers, FLOOD, { from: floodAt + 2000, until });
    yield { what: `${what}: paid calls refused`, measured: `${refused} of ${calls}`, target: '0', met: refused === 0 };
    yield promptRow(`${what}: p99 wait of paid calls`, p99Ms);
    yield { what: `${what}: limit used`, measured: percent(used), target: '', met: undefined };
    yield excessRow(each, answers, FLOOD);
  }
  yield health;
}

function promptRow(what: string, ms: number, note: string = ''): Row {
  return { what, measured: `${ms.toFixed(1)} ms${note}`, target: `under ${PROMPT_MS} ms`, met: ms < PROMPT_MS };
}

export async function* pauseRows(fleet: readonly Clients[]): AsyncIterable<Row> {
  const [keys, rounds, pauseMs, firstAt] = [5, 20, 150, 1000];
  for (const { name, limit, demand, maxWaitMs, everyMs } of PAUSED) {
    const what = `Pause, ${name} key`;
    if (!chosen(what)) continue;
    const traffic = trafficUntil(firstAt + rounds * everyMs + pauseMs, maxWaitMs);
    const scripts = Array.from({ length: keys }, (_, key): Script => {
      const pauses = Array.from({ length: rounds }, (_, round) => ({
        at: firstAt + everyMs * (round + (key + Math.random() / 2) / keys),
        client: Math.floor(Math.random() * CLIENTS),
        ms: pauseMs,
      }));
      return {
        rule: `pause-${name}`,
        key: `${key}`,
        calls: evenCalls({ limit, perMs: 1000 }, traffic, demand),
        pauses,
      };
    });
    const { played, health } = await play(fleet, what, scripts);
    const stops = played.map(({ answers, pausedAt }) => stopsOf(answers, pausedAt, pauseMs));
    const before = stops.flatMap((each) => each.before);
    const lagsMs = stops.flatMap((each) => each.lagsMs);
    const [live, local] = [before.filter((answers) => answers.length > 0).length, localPart(before.flat())];
    const note = ` (${live} of ${lagsMs.length} pauses met traffic, ${percent(local, 0)} of it admitted locally)`;
    const row = promptRow(`${what}: p99 until all clients stop`, percentile(lagsMs, 99), note);
    // Pausing a key that was idle, or no longer leased, would show nothing.
    yield { ...row, met: row.met && live >= 0.9 * lagsMs.length && (name !== 'leased' || local > 0.5) };
    yield health;
  }
}
