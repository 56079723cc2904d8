import { hash } from './hash.js';
import { roundMs } from './leasing/terms.js';
import type { Limit } from './limit.js';

/** A client's place among the clients that the cluster last had. */
export interface Fleet {
  readonly size: number;
  readonly index: number;
}

/** The limit that lets a client go on at the fair rate of its last grant, in tokens a second. */
export function lastShare(limit: Limit, share: number, cost: number): Limit {
  const capacity = Math.min(limit.capacity, Math.max(cost, Math.ceil((2 * share * roundMs(limit)) / 1000)));
  return { ...limit, limit: (share * limit.perMs) / 1000, capacity, warmUpMs: 0 };
}

/**
 * One client's part of a limit. The parts add up to the whole: the odd tokens go to some clients and not to
 * others, and which ones depends on the key.
 */
export function evenShare(limit: Limit, key: string, { size, index }: Fleet): Limit {
  const place = (index + hash(key)) % size;
  const part = (whole: number): number => Math.floor(whole / size) + (place < whole % size ? 1 : 0);
  const rate = part(limit.limit);
  // A client with a rate needs room for one token, or a burst smaller than the fleet would waste the limit.
  return { ...limit, limit: rate, capacity: rate === 0 ? 0 : Math.max(1, part(limit.capacity)) };
}
