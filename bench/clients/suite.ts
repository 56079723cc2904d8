// The Python and Go clients: beside `limits` and redis_rate on the same Redis, on one limit with Node, and after an outage.
import { setTimeout as sleep } from 'node:timers/promises';
import type { RuleSpec } from '../../core/rules/rules.js';
import { steadyNow } from '../../runtime/clock.js';
import { liveApplication, SDKS } from '../../test/interop/driver.js';
import { rulesFile, spawnNode, startCluster, until } from '../../test/rig/servers.js';
import type * as fleet from '../fleet/clients.js';
import { chosen, inTurns, percent, type Row, ratioRow, whole } from '../rows.js';
import { startWorker } from '../worker.js';
import { type Admission, PROGRAMS, type ProgramName, runLoad } from './programs.js';

const AMPLE = { limit: 1_000_000_000, per: '1m' };
const PATHS = [
  { what: 'a busy key of a plain rule, 1 caller', rule: 'plain', keys: 1, callers: 1, least: 20 },
  { what: 'a busy key of a plain rule, 64 callers', rule: 'plain', keys: 1, callers: 64, least: 20 },
  { what: '10,000 keys decided in the store, 64 callers', rule: 'exact', keys: 10_000, callers: 64, least: 1 },
];

const RATE = 10_000;
const SECONDS = 20;
const SHARED: Record<string, RuleSpec> = {
  'a bucket': { limit: RATE, per: '1s', burst: RATE / 10 },
  'a plain rule': { limit: RATE, per: '1s' },
};
/** Long enough for gRPC's own backoff to have grown well past the target. */
const OUTAGE_MS = 15_000;

async function* speedRows(): AsyncIterable<Row> {
  const cluster = await startCluster({ limits: { plain: AMPLE, exact: { ...AMPLE, mode: 'exact' } } }, 3);
  const addresses = { weir: cluster.addresses, peer: `127.0.0.1:${cluster.redis.port}` };
  for (const name of Object.keys(PROGRAMS) as ProgramName[]) {
    for (const { what: path, least, ...options } of PATHS) {
      const what = `${name}, ${path}, against ${name === 'Go' ? 'redis_rate' : 'limits'}`;
      if (!chosen(what)) continue;
      const runs = await inTurns(['weir', 'peer'] as const, async (side) => {
        const flags = { ...options, side, address: addresses[side], limit: AMPLE.limit, warm: 2, seconds: 3 };
        const { decisions, allowed, seconds } = await runLoad(name, flags);
        if (allowed < decisions) throw new Error(`${what}: ${side} refused ${decisions - allowed} calls`);
        return decisions / seconds;
      });
      yield ratioRow(what, runs.get('weir')!, runs.get('peer')!, { least });
    }
  }
  await cluster.stop();
}

/** Each SDK's admissions, while each asks for the whole limit on a node of its own. */
async function share(rule: RuleSpec): Promise<Admission[][]> {
  const cluster = await startCluster({ limits: { fleet: rule } }, 3);
  const [first, ...others] = cluster.nodes.map(({ address }) => address);
  const worker = startWorker<typeof fleet>(new URL('../fleet/clients.js', import.meta.url));
  // A new node is slow for its first seconds, so all three first serve another key.
  await worker.run('open', [first!, ...others]);
  await worker.run('offer', 'warm-up', steadyNow(), [{ ms: 4000, rates: [RATE / 2, RATE / 2, RATE / 2] }], 0);
  const start = Date.now() + 3000;
  const flags = { side: 'weir', rule: 'fleet', rate: RATE, start, seconds: SECONDS };
  const [[node], ...thin] = await Promise.all([
    worker.run('offer', 'shared', start, [{ ms: SECONDS * 1000, rates: [RATE, 0, 0] }], 0),
    runLoad('Python', { ...flags, address: others[0]! }),
    runLoad('Go', { ...flags, address: others[1]! }),
  ]);
  await Promise.all([worker.stop(), cluster.stop()]);
  if (node!.degraded > 0) throw new Error(`Node: ${node!.degraded} decisions were degraded`);
  return [node!.askedAt.map((at, i): Admission => [at, node!.admittedAt[i]!]), ...thin.map(({ admitted }) => admitted)];
}

/** The most by which admissions passed `burst + rate × elapsed`. */
function overBucket(admissions: readonly Admission[], burst: number): number {
  const times = Float64Array.from(admissions, ([, answeredAt]) => answeredAt).sort();
  return times.reduce((most, time, i) => Math.max(most, i + 1 - burst - (RATE * time) / 1000), 0);
}

/** The most by which the calls that were both asked and admitted within one second passed the limit. */
function overWindow(admissions: readonly Admission[]): number {
  // Each counts for the seconds that begin between these two times.
  const edges = admissions.flatMap(([askedAt, answeredAt]) =>
    answeredAt - askedAt < 1000
      ? [
          { at: answeredAt - 1000, by: 1 },
          { at: askedAt, by: -1 },
        ]
      : [],
  );
  let [inside, most] = [0, RATE];
  for (const { by } of edges.sort((a, b) => a.at - b.at)) {
    inside += by;
    most = Math.max(most, inside);
  }
  return most - RATE;
}

async function* sharedRows(name: string, rule: RuleSpec): AsyncIterable<Row> {
  const what = `Node, Python and Go at 3× the limit of ${name}`;
  if (!chosen(what)) return;
  const clients = await share(rule);
  const all = clients.flat();
  const over = rule.burst ? overBucket(all, rule.burst) : overWindow(all);
  const used = all.length / ((rule.burst ?? 0) + RATE * SECONDS);
  const shares = clients.map((admitted) => (clients.length * admitted.length) / all.length - 1);
  const worst = Math.max(...shares.map(Math.abs));
  yield { what: `${what}: most over it`, measured: whole(over), target: '0', met: over === 0 };
  yield { what: `${what}: limit used`, measured: percent(used), target: 'at least 99%', met: used >= 0.99 };
  const measured = shares.map((part) => percent(part, 1)).join(', ');
  yield { what: `${what}: each one's distance from a third`, measured, target: 'within 5%', met: worst <= 0.05 };
}

async function* outageRows(): AsyncIterable<Row> {
  if (!chosen('Outage')) return;
  const node = await spawnNode('--rules', rulesFile({ limits: { exact: { ...AMPLE, mode: 'exact' } } }));
  const applications = SDKS.map(liveApplication);
  const call = async (i: number): Promise<{ ms: number; degraded: boolean }> => {
    const from = performance.now();
    const { degraded = false } = await applications[i]!.call({ acquire: { rule: 'exact', key: 'k' } });
    return { ms: performance.now() - from, degraded };
  };
  const back = (): Promise<number[]> => {
    const from = performance.now();
    const answered = (i: number): Promise<void> => until('a node answers', async () => !(await call(i)).degraded);
    return Promise.all(SDKS.map((_, i) => answered(i).then(() => performance.now() - from)));
  };
  const row = (what: string, times: number[], most: number): Row => ({
    what: `Outage, ${what} (${SDKS.join(', ')})`,
    measured: `${times.map((ms) => ms.toFixed(ms < 10 ? 1 : 0)).join(', ')} ms`,
    target: `at most ${whole(most)} ms`,
    met: Math.max(...times) <= most,
  });
  await Promise.all(applications.map((each) => each.call({ connect: { addresses: [node.address] } })));
  await back();

  node.signal('SIGSTOP');
  yield row(
    'the first call on a node that hangs',
    (await Promise.all(SDKS.map((_, i) => call(i)))).map(({ ms }) => ms),
    250,
  );
  await sleep(OUTAGE_MS);
  yield row(
    'a later call',
    (await Promise.all(SDKS.map((_, i) => call(i)))).map(({ ms }) => ms),
    25,
  );
  node.signal('SIGCONT');
  yield row('back after a hang of 15 s', await back(), 2000);
  await node.stop();
  await sleep(OUTAGE_MS);
  await node.start();
  yield row('back after 15 s with no node', await back(), 2000);
  await Promise.all(applications.map((each) => each.close()));
  await node.stop();
}

export async function* clients(): AsyncIterable<Row> {
  yield* speedRows();
  for (const [name, rule] of Object.entries(SHARED)) yield* sharedRows(name, rule);
  yield* outageRows();
}
