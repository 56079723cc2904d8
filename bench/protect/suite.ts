import { startCluster } from '../../test/rig/servers.js';
import { median, type Row, withSpread } from '../rows.js';
import { startWorker, type Worker } from '../worker.js';
import * as contenders from './contenders.js';

const RUNS = Number(process.env.RUNS ?? 3);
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
    const ours: number[] = [];
    const sampling: number[] = [];
    const consecutive: number[] = [];
    for (let round = 0; round < RUNS; round++) {
      ours.push(await alone((worker) => worker.run('weir', cluster.addresses, features)));
      sampling.push(await alone((worker) => worker.run('peer', features, false)));
      consecutive.push(await alone((worker) => worker.run('peer', features, true)));
    }
    const best = median(sampling) > median(consecutive) ? sampling : consecutive;
    const ratio = median(ours) / median(best);
    yield {
      what: `${what}, against the faster of cockatiel's sampling and consecutive breakers`,
      measured: `${ratio.toFixed(2)}× (${withSpread(ours)} against ${withSpread(best)} a second)`,
      target: `${TARGET}×`,
      met: ratio >= TARGET,
    };
  }
  await cluster.stop();
}
