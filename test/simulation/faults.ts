import type { Cluster } from './cluster.js';
import { kill } from './network.js';
import { STORM_FROM, STORM_UNTIL } from './plot.js';
import type { Process } from './world.js';
import { world } from './world.js';

type Condition = 'lossy' | 'slow' | 'repeating' | 'cutOff' | 'cutFromEtcd' | 'cutFromPeers';

/** Schedules a seed's faults, and writes each in `story` as it begins. */
export function storm(
  cluster: Cluster,
  callers: readonly { process: Process; restart(): string }[],
  story: string[],
): void {
  const { nodes, etcd, redis } = cluster;
  const node = () => world.pick(nodes).process;
  const anyone = () => world.pick([...nodes, ...callers, etcd, redis]).process;
  const hold = (process: Process, condition: Condition, until: number) => {
    process[condition]++;
    world.at(until, world.outside, () => process[condition]--);
    return `${process.name} ${condition}`;
  };
  const pause = (process: Process, until: number) => {
    process.pausedUntil = Math.max(process.pausedUntil, until);
    return `${process.name} paused`;
  };
  const crash = (index: number, until: number) => {
    const { process } = nodes[index]!;
    if (process.alive) world.at(until, world.outside, () => cluster.start(index));
    kill(process);
    return `${process.name} killed`;
  };
  const faults: ((until: number) => string)[] = [
    (until) => hold(anyone(), 'lossy', until),
    (until) => hold(anyone(), 'slow', until),
    (until) => hold(node(), 'repeating', until),
    (until) => hold(anyone(), 'cutOff', until),
    (until) => hold(node(), 'cutFromEtcd', until),
    // Each side then acts as the owner of the other's keys.
    (until) => hold(node(), 'cutFromPeers', until),
    (until) => hold(etcd.process, 'cutOff', until),
    (until) => hold(redis.process, 'cutOff', until),
    (until) => pause(node(), until),
    (until) => pause(anyone(), until),
    (until) => crash(nodes.indexOf(world.pick(nodes)), until),
    (until) => nodes.map((_, index) => crash(index, until)).join(', '),
    // Not the sick client: under a new name it would be a second one.
    () => `${world.pick(callers.slice(1)).restart()} restarted`,
  ];
  for (let left = Math.floor(world.between(0, 7)); left > 0; left--) {
    const from = STORM_FROM + world.random() ** 2 * (STORM_UNTIL - STORM_FROM);
    const until = Math.min(STORM_UNTIL, from + world.between(50, 4500));
    const fault = world.pick(faults);
    world.at(from, world.outside, () => story.push(`${from.toFixed(0)}-${until.toFixed(0)} ms: ${fault(until)}`));
  }
}
