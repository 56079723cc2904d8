// What befalls a cluster that holds monthly quotas. One episode runs at a time, and an audit follows each.
import type { Weir } from '../../../client/api.js';
import type { Cluster } from '../cluster.js';
import { kill } from '../network.js';
import type { Process } from '../world.js';
import { world } from '../world.js';
import type { Ledger } from './ledger.js';

export interface Scene {
  readonly cluster: Cluster;
  readonly ledger: Ledger;
  readonly clients: readonly { process: Process; weir: Weir | undefined }[];
}

/** Two hops there and back, at their slowest. */
const IN_FLIGHT_MS = 5;

export function wait(ms: number): Promise<void> {
  return new Promise((resolve) => world.at(world.now + ms, world.outside, resolve));
}

const aWhile = (): number => world.between(50, 4000);

async function hang(processes: readonly Process[], ms: number = aWhile()): Promise<void> {
  for (const process of processes) process.pausedUntil = world.now + ms;
  await wait(ms);
}

async function under(
  process: Process,
  condition: 'cutOff' | 'lossy',
  meanwhile: () => Promise<unknown>,
): Promise<void> {
  process[condition]++;
  await meanwhile();
  process[condition]--;
}

async function crash({ cluster, ledger }: Scene, indexes: readonly number[]): Promise<void> {
  ledger.loseAnswers(world.now - IN_FLIGHT_MS, world.now);
  for (const index of indexes) kill(cluster.nodes[index]!.process);
  await wait(aWhile());
  for (const index of indexes) cluster.start(index);
}

/** Replaces each node in turn, with the rules file that the cluster now has. */
async function roll(cluster: Cluster): Promise<void> {
  for (const [index, node] of cluster.nodes.entries()) {
    await new Promise((stopped) => world.at(world.now, node.process, () => node.stop().then(stopped)));
    kill(node.process);
    await wait(world.between(20, 4000));
    cluster.start(index);
    await wait(world.between(600, 1500));
  }
}

function as<T>({ clients }: Scene, act: (weir: Weir) => Promise<T>): Promise<T> {
  const { process, weir } = clients[0]!;
  return new Promise((resolve) => world.at(world.now, process, () => act(weir!).then(resolve)));
}

function addRule(cluster: Cluster, name: string, per: string): void {
  cluster.rules = { limits: { ...cluster.rules.limits, [name]: { limit: 10, per } } };
}

function reload({ nodes, rules }: Cluster): Promise<void> {
  for (const node of nodes)
    world.at(world.now + world.between(0, 100), node.process, () => node.membership.offer(rules));
  return wait(500);
}

export const EPISODES: Record<string, (scene: Scene) => Promise<unknown>> = {
  'Redis hangs': ({ cluster }) => hang([cluster.redis.process]),
  'Redis is cut off': ({ cluster }) => under(cluster.redis.process, 'cutOff', () => wait(aWhile())),
  'Redis loses messages': ({ cluster, ledger }) => {
    const ms = aWhile();
    ledger.loseAnswers(world.now - IN_FLIGHT_MS, world.now + ms);
    return under(cluster.redis.process, 'lossy', () => wait(ms));
  },
  'Redis is flushed': async ({ cluster, ledger }) => {
    ledger.restoring = true;
    cluster.redis.data = { counters: new Map(), receipts: new Map() };
  },
  'Redis comes back from an old snapshot': async ({ cluster: { redis }, ledger }) => {
    const snapshot = redis.snapshot();
    await wait(aWhile());
    ledger.restoring = true;
    await under(redis.process, 'cutOff', async () => {
      await wait(aWhile());
      redis.data = snapshot;
    });
  },
  'a node hangs': ({ cluster }) => hang([world.pick(cluster.nodes).process]),
  'every node hangs': ({ cluster }) => hang(cluster.nodes.map((node) => node.process)),
  'a node is killed': (scene) => crash(scene, [scene.cluster.nodes.indexOf(world.pick(scene.cluster.nodes))]),
  'every node is killed': (scene) => crash(scene, [...scene.cluster.nodes.keys()]),
  'a client is cut off': ({ clients, ledger }) => {
    ledger.loseAnswers(world.now - IN_FLIGHT_MS, world.now);
    return under(world.pick(clients).process, 'cutOff', () => wait(aWhile()));
  },
  'every node restarts while Redis is down': ({ cluster, ledger }) => {
    // The node that leaves cannot read its receipt.
    ledger.loseAnswers(world.now - IN_FLIGHT_MS, world.now);
    return under(cluster.redis.process, 'cutOff', () => wait(aWhile()).then(() => roll(cluster)));
  },
  'a new file is rolled out': ({ cluster }) => {
    addRule(cluster, `added${world.steps}`, '1m');
    return roll(cluster);
  },
  'the period of a rule grows while its key is idle': async (scene) => {
    const { cluster } = scene;
    const name = `slowed${world.steps}`;
    addRule(cluster, name, '2s');
    await reload(cluster);
    await as(scene, (weir) => weir.acquire(name, 'idle', { cost: 8 }));
    addRule(cluster, name, '1h');
    await reload(cluster);
    await wait(5000);
    const { remaining } = await as(scene, (weir) => weir.peek(name, 'idle'));
    if (remaining !== 2) world.fail(`promise 7: 8 of 10 were used, and a longer period left ${remaining}`);
  },
};
