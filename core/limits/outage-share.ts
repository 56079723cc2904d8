import { roundMs } from '../leases/terms.js';
import { hash } from '../sharding/hash.js';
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
 * One client's part of a limit of which `used` is known to be gone. Tokens that do not divide evenly go to some
 * clients, chosen by the key. A part always has room for one call, or a small limit would lock most
 * callers out.
 */
export function evenShare(limit: Limit, key: string, { size, index }: Fleet, cost: number, used: number): Limit {
  const place = (index + hash(key)) % size;
  const part = (whole: number, most: number): number =>
    Math.min(most, Math.max(1, cost, Math.floor(whole / size) + (place < whole % size ? 1 : 0)));
  const left = Math.max(0, limit.capacity - used);
  return { ...limit, limit: part(limit.limit, limit.limit), capacity: part(left, limit.capacity) };
}
