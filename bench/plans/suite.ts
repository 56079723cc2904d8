import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { adopt, scratchFolder } from '../../test/rig/processes.js';
import { metric, startCluster, WEIR } from '../../test/rig/servers.js';
import { chosen, inTurns, percentile, type Row, ratioRow, sum, whole } from '../rows.js';
import { startWorker } from '../worker.js';
import * as callers from './callers.js';
import { type Kind, rulesOf, TENANTS } from './rules.js';

const MODULE = new URL('./callers.js', import.meta.url);
const EXPORTED = 1_000_000;
const WAYS = { named: 'named by the call', assigned: 'assigned by overrides' } as const;

async function rateOf(kind: Kind): Promise<number> {
  const cluster = await startCluster(rulesOf(kind), 1, '--store-timeout', '5s');
  const worker = startWorker<typeof callers>(MODULE);
  try {
    const { perSecond, decided, admitted, degraded } = await worker.run('decide', cluster.addresses, kind);
    if (degraded > 0 || admitted < decided) throw new Error(`${degraded} degraded, ${decided - admitted} refused`);
    return perSecond;
  } finally {
    await worker.stop();
    await cluster.stop();
  }
}

async function* rates(): AsyncIterable<Row> {
  const whatOf = (kind: keyof typeof WAYS): string =>
    `${whole(TENANTS)} tenants on three plans ${WAYS[kind]}, three limits a decision, against three plain exact rules`;
  const kinds = (['named', 'assigned'] as const).filter((kind) => chosen(whatOf(kind)));
  if (kinds.length === 0) return;
  const runs = await inTurns<Kind, number>(['plain', ...kinds], rateOf);
  for (const kind of kinds) yield ratioRow(whatOf(kind), runs.get(kind)!, runs.get('plain')!, { least: 0.8 });
}

async function* exporting(): AsyncIterable<Row> {
  const what = `Export of ${whole(EXPORTED)} keys as CSV`;
  if (!chosen(what)) return;
  const { addresses, nodes, stop } = await startCluster(rulesOf('named'), 1);
  const worker = startWorker<typeof callers>(MODULE);
  const file = join(scratchFolder(), 'usage.csv');
  const residentMb = async (): Promise<string> =>
    whole((await metric(nodes[0]!.http, 'process_resident_memory_bytes')) / 1e6);
  try {
    await worker.run('fill', addresses, EXPORTED);
    const before = await residentMb();
    let seconds = 0;
    const { ms, degraded } = await callers.timeDecisions(addresses, async () => {
      const [args, startedAt] = [[WEIR, 'usage', 'month', '--csv', '--address', addresses], performance.now()];
      await once(adopt(spawn(process.execPath, args, { stdio: ['ignore', openSync(file, 'w'), 'inherit'] })), 'exit');
      seconds = (performance.now() - startedAt) / 1000;
    });
    const after = await residentMb();
    const rows = readFileSync(file, 'utf8').trimEnd().split('\n').slice(1);
    const keys = new Set(rows.map((row) => row.split(',')[0])).size;
    const used = sum(rows.map((row) => Number(row.split(',')[1])));
    yield {
      what,
      measured: `${whole(keys)} keys in ${seconds.toFixed(1)} s; the node had ${before} MB before and ${after} MB after`,
      target: 'each key once',
      met: [rows.length, keys, used].every((count) => count === EXPORTED),
    };
    const [p99, slowest] = [99, 100].map((rank) => percentile(ms, rank).toFixed(1));
    yield {
      what: 'Exact decisions on that node meanwhile',
      measured: `slowest ${slowest} ms, p99 ${p99} ms, ${degraded} of ${whole(ms.length)} degraded`,
      target: 'none degraded',
      met: degraded === 0,
    };
  } finally {
    await worker.stop();
    await stop();
  }
}

export async function* plans(): AsyncIterable<Row> {
  yield* rates();
  yield* exporting();
}
