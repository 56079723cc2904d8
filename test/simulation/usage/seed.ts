import type { Weir } from '../../../client/api.js';
import { repeat } from '../caller.js';
import { Cluster, connect, spawn } from '../cluster.js';
import type { Result } from '../seed.js';
import { enter, World } from '../world.js';
import { EPISODES, wait } from './episodes.js';
import { Ledger, QUOTAS, SCARCE, TERMS } from './ledger.js';

const EPISODES_A_SEED = 3;
const CALLS_A_SECOND = 20;
/** A dead node's lease has run out, clients have found a node, and every write-back has been made. */
const SETTLING_MS = 5000;

/** Monthly quotas through outages, restarts, data loss, rule changes and rollouts. The seed settles everything. */
export async function runUsageSeed(seed: number): Promise<Result> {
  const world = enter(new World(seed));
  const rules = { limits: { ...QUOTAS, scarce: SCARCE } };
  const cluster: Cluster = new Cluster(world.pick([2, 3]), rules, (node) => ledger.watch(node));
  const ledger = new Ledger(cluster.redis);
  let calling = true;
  const clients = [0, 1, 2].map((index) => {
    const client = { process: spawn(`client${index}`, 0), weir: undefined as Weir | undefined };
    world.at(200, client.process, async () => {
      const weir = await connect(cluster.addresses);
      client.weir = weir;
      const ask = (rule: string, cost: number) =>
        weir.acquire(rule, 'a', { cost, ...TERMS[rule] }).then(ledger.ask(index, rule, 'a'));
      const quotas = Object.keys(QUOTAS);
      repeat(CALLS_A_SECOND, Infinity, () => calling && ask(world.pick(quotas), world.pick([1, 1, 7])));
      repeat(CALLS_A_SECOND / 4, Infinity, () => calling && ask('scarce', 1));
    });
    return client;
  });

  const story: string[] = [];
  let over = false;
  const play = async () => {
    await wait(2000);
    for (let left = EPISODES_A_SEED; left > 0; left--) {
      const name = world.pick(Object.keys(EPISODES));
      story.push(`${world.now.toFixed(0)} ms: ${name}`);
      await EPISODES[name]!({ cluster, ledger, clients });
      await wait(SETTLING_MS);
      calling = false;
      await wait(50);
      ledger.audit();
      calling = true;
      await wait(world.between(100, 200));
    }
    over = true;
  };
  play();
  while (!over && world.failure === undefined) await world.run(world.now + 1000, () => ledger.afterStep());
  return { failure: world.failure, trace: world.trace, story };
}
