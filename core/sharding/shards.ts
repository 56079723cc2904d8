import { hash } from './hash.js';

export const SHARDS = 128;

export function shardOf(id: string): number {
  return hash(id) % SHARDS;
}

/** The owner of each shard: even between `nodes`, with as few shards moved from `previous` as that allows. */
export function assignShards(previous: readonly string[], nodes: readonly string[]): string[] {
  const held = new Map(nodes.map((node) => [node, previous.filter((owner) => owner === node).length]));
  // The odd shards stay with those who hold the most already.
  const ranked = [...nodes].sort((a, b) => held.get(b)! - held.get(a)! || (a < b ? -1 : 1));
  const room = new Map(
    ranked.map((node, rank) => [node, Math.floor(SHARDS / nodes.length) + (rank < SHARDS % nodes.length ? 1 : 0)]),
  );
  const take = (node: string | undefined): string | undefined => {
    if (node === undefined || !room.get(node)) return undefined;
    room.set(node, room.get(node)! - 1);
    return node;
  };
  const kept = Array.from({ length: SHARDS }, (_, shard) => take(previous[shard]));
  return kept.map((owner) => owner ?? take(ranked.find((node) => room.get(node))) ?? '');
}
