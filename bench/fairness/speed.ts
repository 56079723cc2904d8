// The rows that call as fast as they can: one contended key against Bottleneck, and keys that nobody contends for.
import type { RulesDocument } from '../../core/rules/rules.js';
import { steadyNow } from '../../runtime/clock.js';
import { CLIENTS, PRIORITIES, type Span } from '../../test/rig/fairness/traffic.js';
import type { Cluster } from '../../test/rig/servers.js';
import { chosen, inTurns, percent, type Row, ratioRow, sum, whole } from '../rows.js';
import { startWorker } from '../worker.js';
import type * as bottleneck from './bottleneck.js';
import { type Clients, PROCESSES, startClients } from './fleet.js';

const RATES = [10_000, 60_000, 100_000, 140_000];
const CALLERS = 50;
const AMPLE = { limit: 1e9, per: '1s', algorithm: 'token-bucket' } as const;

/** A queue's rule is exact, or leases would pay for most calls and the line would not be measured. */
export const SPEED_RULES: NonNullable<RulesDocument['limits']> = {
  ...Object.fromEntries(RATES.map((limit) => [`queue-${limit}`, { limit, per: '1s', burst: limit, mode: 'exact' }])),
  leased: AMPLE,
  'leased-named': { ...AMPLE, priorities: PRIORITIES },
  exact: { ...AMPLE, mode: 'exact' },
  'exact-named': { ...AMPLE, mode: 'exact', priorities: PRIORITIES },
};

/** Admissions a second, after a warm-up. */
async function rateOf(run: (span: Span) => Promise<number>[]): Promise<number> {
  const from = steadyNow() + 4000;
  return sum(await Promise.all(run({ from, until: from + 3000 }))) / 3;
}

async function bottleneckRate({ redis }: Cluster, limiters: number, callers: number): Promise<number> {
  const workers = Array.from({ length: PROCESSES }, () =>
    startWorker<typeof bottleneck>(new URL('bottleneck.js', import.meta.url)),
  );
  await Promise.all(
    workers.map((worker) => worker.run('open', redis.port, `${limiters}-${callers}`, limiters / PROCESSES)),
  );
  const rate = await rateOf((span) => workers.map((worker) => worker.run('queueUp', callers, span)));
  await Promise.all(workers.map((worker) => worker.stop()));
  return rate;
}

export async function* scheduledRows(fleet: readonly Clients[], cluster: Cluster): AsyncIterable<Row> {
  const what = 'Scheduled a second on one key';
  if (!chosen(`${what}, against Bottleneck`)) return;
  const [ours, theirs]: [number[], number[]] = [[], []];
  for (const limit of RATES) {
    const rate = await rateOf((span) => fleet.map((worker) => worker.run('queueUp', `queue-${limit}`, CALLERS, span)));
    ours.push(rate);
    const measured = `${whole(rate)} (${percent(rate / limit, 0)} of it)`;
    yield { what: `${what}: Weir, with a limit of ${whole(limit)}`, measured, target: '', met: undefined };
  }
  for (const limiters of [CLIENTS, PROCESSES]) {
    const rate = await bottleneckRate(cluster, limiters, CALLERS);
    theirs.push(rate);
    yield { what: `${what}: Bottleneck, with ${limiters} clients`, measured: whole(rate), target: '', met: undefined };
  }
  const ratio = Math.max(...ours) / Math.max(...theirs);
  yield { what: `${what}, against Bottleneck`, measured: `${ratio.toFixed(1)}×`, target: '10×', met: ratio >= 10 };
}

export async function* uncontendedRows(cluster: Cluster): AsyncIterable<Row> {
  for (const mode of ['leased', 'exact']) {
    const what = `Uncontended, ${mode} key: calls a second with a tenant and priority, against without`;
    if (!chosen(what)) continue;
    const [plain, named] = await Promise.all([startClients(cluster, [0]), startClients(cluster, [0])]);
    const spin = (side: Clients, ms: number): Promise<number> =>
      side.run('spin', side === named ? `${mode}-named` : mode, side === named, mode === 'leased' ? 1 : 256, ms);
    await Promise.all([spin(plain, 1500), spin(named, 1500)]);
    // Turns are short, so that a lease outlasts the other side's.
    const runs = await inTurns([plain, named], (side) => spin(side, 200), 15);
    await Promise.all([plain.stop(), named.stop()]);
    yield ratioRow(what, runs.get(named)!, runs.get(plain)!, { least: 0.95 });
  }
}
