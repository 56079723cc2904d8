// Nodes that die, restart and join.
import { setTimeout as sleep } from 'node:timers/promises';
import { sum, whole } from '../../bench/rows.js';
import { counterId } from '../../core/limits/step.js';
import { shardOf } from '../../core/sharding/shards.js';
import type { Member, ShardMap } from '../../server/cluster/records.js';
import { TcpProxy } from '../rig/proxy.js';
import { type Finding, judge } from './finding.js';
import { flowsOn, Load } from './load.js';
import { eventually, Site, type SiteNode, timed } from './site.js';

const OWNED_WITHIN_MS = 5000;
/** Long enough for clients to hold leases. */
export const WARM_MS = 400;

async function keyOwnedBy(site: Site, node: SiteNode, prefix: string): Promise<string> {
  const { owners } = await site.record<ShardMap>('shards');
  for (let i = 0; ; i++) {
    const owner = await site.record<Member>(`members/${owners[shardOf(counterId('leased', prefix + i))]}`);
    if (owner.address === node.address) return prefix + i;
  }
}

export async function* kill(short: boolean): AsyncIterable<Finding> {
  const site = await Site.open(short, 3);
  const load = await Load.open(site.targets(6), site.options);
  const killing = async (whom: string, victims: readonly SiteNode[]): Promise<Finding> => {
    let ms = 0;
    const traffic = await load.during(flowsOn(await keyOwnedBy(site, victims[0]!, whom)), async () => {
      for (const node of victims) {
        await sleep(WARM_MS);
        ms = Math.max(ms, await timed(node.stop().then(() => site.settled(site.without(node)))));
        await node.start();
        await site.settled();
      }
    });
    const recovery = { ms, withinMs: OWNED_WITHIN_MS };
    return judge(`kill -9 of ${whom}`, traffic, { exactOnly: true, recovery, untimed: short });
  };
  // In the short form, the third kill completes the round.
  const leader = await site.leader();
  const [owner, last] = site.without(leader) as [SiteNode, SiteNode];
  yield await killing('an owner', [owner]);
  yield await killing('the leader', [leader]);
  yield await killing(short ? 'the remaining node' : 'every node in turn', short ? [last] : site.nodes);
  await load.close();
  site.close();
}

export async function* roll(short: boolean): AsyncIterable<Finding> {
  const site = await Site.open(short, 2);
  const portOf = (node: SiteNode): number => Number(node.address.split(':')[1]);
  const balancer = await TcpProxy.open(...site.nodes.map(portOf));
  const clients = 20;
  const load = await Load.open(Array(clients).fill(balancer.address), site.options);
  const flows = (key: string): ReturnType<typeof flowsOn> =>
    flowsOn(key).map((flow) => ({ ...flow, rate: flow.rate / 3 }));
  const terms = { undegraded: true, untimed: short };

  let counts: number[] = [];
  let spread = false;
  let ms = 0;
  const growing = await load.during(flows('grow'), async () => {
    await sleep(WARM_MS);
    await site.grow(3);
    balancer.ports.push(...site.nodes.slice(2).map(portOf));
    const startedAt = performance.now();
    spread = await eventually(async () => {
      counts = await site.read('weir_clients');
      return sum(counts) === clients && Math.max(...counts) <= 5 && Math.min(...counts) > 0;
    });
    ms = performance.now() - startedAt;
  });
  yield judge('Growing from 2 nodes to 5, behind a load balancer', growing, {
    ...terms,
    claims: { 'clients spread to the new nodes': spread },
    recovery: { ms, withinMs: 15_000 },
    note: `clients a node: ${counts.join(', ')}`,
  });

  let drainMs = 0;
  const exits: (number | null)[] = [];
  const rolling = await load.during(flows('roll'), async () => {
    for (const node of site.nodes.slice(0, short ? 2 : undefined)) {
      await sleep(WARM_MS);
      // As Kubernetes takes a pod out of its Service.
      balancer.ports.splice(balancer.ports.indexOf(portOf(node)), 1);
      drainMs = Math.max(drainMs, await timed(node.stop('SIGTERM').then((code) => exits.push(code))));
      await node.start();
      balancer.ports.push(portOf(node));
      await site.settled();
    }
  });
  const claims = { 'each node exits cleanly': exits.every((code) => code === 0) };
  yield judge('Rolling restart with SIGTERM', rolling, {
    ...terms,
    claims,
    note: `${exits.length} nodes, the slowest gone in ${whole(drainMs)} ms`,
  });
  await load.close();
  balancer.close();
  site.close();
}
