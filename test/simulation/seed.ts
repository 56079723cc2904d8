import { Caller } from './caller.js';
import { Cluster } from './cluster.js';
import { storm } from './faults.js';
import { Judge } from './judge.js';
import { END, HOT, RULES } from './plot.js';
import { enter, World } from './world.js';

export interface Result {
  readonly failure: string | undefined;
  readonly trace: string;
  readonly story: readonly string[];
  /** What was measured, for `--figures`. */
  readonly figures?: string;
}

/** A storm of faults, and then a calm. The seed settles everything. */
export async function runSeed(seed: number): Promise<Result> {
  const world = enter(new World(seed));
  const judge = new Judge();
  const cluster = new Cluster(world.pick([2, 3, 3]), RULES, (node) => judge.watch(node));
  judge.cluster = cluster;
  const callers = Array.from({ length: world.pick([3, 4]) }, (_, index) => {
    const rate = HOT.limit * (index < 2 ? world.between(0.6, 0.9) : world.between(0.1, 0.5));
    return new Caller(index, rate, cluster.addresses, judge);
  });
  const story: string[] = [];
  storm(cluster, callers, story);
  await world.run(END, () => judge.afterStep());
  if (world.failure === undefined) judge.conclude(callers);
  return { failure: world.failure, trace: world.trace, story };
}
