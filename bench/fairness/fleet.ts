import { cpus } from 'node:os';
import { steadyNow } from '../../runtime/clock.js';
import { CLIENTS } from '../../test/rig/fairness/traffic.js';
import type { Cluster } from '../../test/rig/servers.js';
import { percent, type Row, sum } from '../rows.js';
import { startWorker, type Worker } from '../worker.js';
import type * as clients from './clients.js';

export const PROCESSES = 4;

export type Clients = Worker<typeof clients>;

export async function startClients({ nodes }: Cluster, numbers: readonly number[]): Promise<Clients> {
  const worker = startWorker<typeof clients>(new URL('clients.js', import.meta.url));
  await worker.run('open', new Map(numbers.map((client) => [client, nodes[client % nodes.length]!.address])));
  return worker;
}

export function startFleet(cluster: Cluster): Promise<Clients[]> {
  const numbers = Array.from({ length: CLIENTS }, (_, client) => client);
  const of = (place: number): number[] => numbers.filter((client) => client % PROCESSES === place);
  return Promise.all(Array.from({ length: PROCESSES }, (_, place) => startClients(cluster, of(place))));
}

function cpuTimes(): { idle: number; all: number } {
  const times = cpus().map((cpu) => cpu.times);
  return { idle: sum(times.map(({ idle }) => idle)), all: sum(times.flatMap((each) => Object.values(each))) };
}

/** Plays scripts side by side. The row says whether the run counts: a saturated machine measures only itself. */
export async function play(
  fleet: readonly Clients[],
  what: string,
  scripts: readonly clients.Script[],
): Promise<{ played: clients.Played[]; health: Row }> {
  const parts = fleet.map((_, place) => {
    const own = ({ client }: { client: number }): boolean => client % PROCESSES === place;
    return scripts.map((script) => ({
      ...script,
      calls: script.calls.filter(own),
      pauses: script.pauses?.filter(own) ?? [],
    }));
  });
  const [startAt, before] = [steadyNow() + 700, cpuTimes()];
  const results = await Promise.all(fleet.map((worker, place) => worker.run('play', parts[place]!, startAt)));
  const after = cpuTimes();
  const played = scripts.map((_, i) => ({
    answers: results.flatMap((result) => result[i]!.answers),
    pausedAt: results.flatMap((result) => result[i]!.pausedAt),
  }));
  const degraded = sum(played.map(({ answers }) => answers.filter((answer) => answer.degraded).length));
  const busy = percent(1 - (after.idle - before.idle) / (after.all - before.all), 0);
  const measured = `${degraded} (the machine was ${busy} busy)`;
  return { played, health: { what: `${what}: degraded decisions`, measured, target: '0', met: degraded === 0 } };
}
