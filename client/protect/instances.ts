import { quote } from '../../core/error.js';
import { checkKey, checkLength, invalid } from '../../core/input.js';
import { hash } from '../../core/sharding/hash.js';
import type { Clock } from '../../runtime/clock.js';

const MAX_INSTANCES = 1000;
/** Lists that one dependency takes turns in. Past that, they all start afresh. */
const MAX_LISTS = 10_000;

export function breakerKey(key: string, instance: string): string {
  return key === '' ? instance : `${key}@${instance}`;
}

export function checkInstances(instances: readonly string[], key: string): void {
  if (!Array.isArray(instances)) throw invalid(`instances must be a list of strings, not ${quote(instances)}`);
  checkLength(instances.length, 'instances', MAX_INSTANCES);
  for (const instance of instances) {
    checkKey(instance, 'an instance');
    if (instance === '') throw invalid('an instance must not be empty');
    checkKey(breakerKey(key, instance), 'the key with its instance');
  }
}

/** Rendezvous hashing: an instance that comes or goes moves only the keys that are its own. */
export function byHash(instances: readonly string[], hashKey: string): string[] {
  const seed = hash(hashKey);
  return instances
    .map((instance) => ({ instance, score: hash(`${seed}:${instance}`) }))
    .sort((a, b) => b.score - a.score || (a.instance < b.instance ? -1 : 1))
    .map(({ instance }) => instance);
}

/** Takes turns among instances. Each list has its own turn, however discovery orders it. */
export class RoundRobin {
  private readonly turns = new Map<number, number>();

  constructor(private readonly clock: Clock) {}

  /** Give only instances that can be called. Otherwise the one after a skipped one would get its turns too. */
  order(instances: readonly string[]): string[] {
    const sorted = instances.toSorted();
    const list = hash(sorted.join());
    if (this.turns.size >= MAX_LISTS) this.turns.clear();
    // A fleet that starts together must not start on one instance.
    const turn = this.turns.get(list) ?? Math.floor(this.clock.random() * sorted.length);
    this.turns.set(list, (turn + 1) % sorted.length);
    return [...sorted.slice(turn), ...sorted.slice(0, turn)];
  }
}
