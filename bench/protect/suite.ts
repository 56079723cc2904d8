import { startCluster } from '../../test/rig/servers.js';
import { inTurns, median, type Row, ratioRow } from '../rows.js';
import { startWorker, type Worker } from '../worker.js';
import * as contenders from './contenders.js';

const SIDES = ['weir', 'sampling', 'consecutive'] as const;
const TARGET = 1.5;
const TITLES: [contenders.Features, string][] = [
  ['plain', 'protect on a closed breaker'],
  ['full', 'protect with a timeout, retries, a bulkhead and a fallback'],
];

async function alone(job: (worker: Worker<Omit<typeof contenders, 'RULES'>>) => Promise<number>): Promise<number> {
  const worker = startWorker<Omit<typeof contenders, 'RULES'>>(new URL('contenders.js', import.meta.url));
  return job(worker).finally(worker.stop);
}

export async function* protect(): AsyncIterable<Row> {
  const cluster = await startCluster(contenders.RULES, 3);
  for (const [features, what] of TITLES) {
    const runs = await inTurns(SIDES, (side) =>
      alone((worker) =>
        side === 'weir'
          ? worker.run('weir', cluster.addresses, features)
          : worker.run('peer', features, side === 'consecutive'),
      ),
    );
    const [ours = [], sampling = [], consecutive = []] = runs.values();
    const best = median(sampling) > median(consecutive) ? sampling : consecutive;
    const title = `${what}, calls a second against the faster of cockatiel's sampling and consecutive breakers`;
    yield ratioRow(title, ours, best, { least: TARGET });
  }
  await cluster.stop();
}
