import { Cluster, type Redis } from 'ioredis';
import { calendarQuota } from '../../../core/limits/algorithms/quota.js';
import { type Counter, storedCounter } from '../../../core/limits/counter.js';
import { counterId, type Step, type Store, type Verdict } from '../../../core/limits/step.js';
import { within } from '../../../runtime/deadline.js';
import type { KeySource, Layout, Scanned } from '../key-source.js';
import { partitionOf } from '../partition.js';
import type { Connection } from './connection.js';
import { parseInfo } from './info.js';
import { FORMAT, type RedisPartition, STALL_MS } from './partition.js';

/** As in lua/counter.lua and lua/quota.lua. */
const LEVELS_AT = 10;
const HEADER_SIZE = 42;
const PERIOD_FIELDS = 6;

function quotaIn(value: Buffer | null): Counter | undefined {
  if (value?.[0] !== FORMAT || value[1] !== calendarQuota.number) return undefined;
  if (value.length !== HEADER_SIZE + 8 * PERIOD_FIELDS) return undefined;
  const level = (place: number): number => value.readDoubleLE(LEVELS_AT + 8 * place);
  const period: number[] = [];
  for (let at = HEADER_SIZE; at < value.length; at += 8) period.push(value.readDoubleLE(at));
  return storedCounter(calendarQuota, level(0), level(1), level(2), level(3), false, period, 0);
}

const escapeGlob = (text: string): string => text.replace(/[*?[\]\\]/g, '\\$&');

interface Connected extends Store {
  readonly redis: Connection;
  readonly partitions: readonly RedisPartition[];
  readonly timeoutMs: number;
}

interface Part {
  readonly primary: Redis;
  readonly partitions: RedisPartition[];
}

/** The keys in Redis. Each primary that holds counters is a part. */
export class RedisKeys implements KeySource {
  constructor(private readonly store: Connected) {}

  async layout(part: number): Promise<Layout> {
    const parts = this.parts();
    const spread = parts.map(({ partitions }) => partitions.map(({ prefix }) => prefix)).join(' ');
    if (parts[part] === undefined) return { parts: parts.length, spread, process: '' };
    const { primary, partitions } = parts[part];
    // A primary answers for a missing key only if it has the slot, and is moving none of its keys.
    const absent = this.store.redis instanceof Cluster ? partitions.map(({ prefix }) => `${prefix}#absent`) : [];
    const [info] = await this.inTime(Promise.all([primary.info('server'), ...absent.map((key) => primary.get(key))]));
    return { parts: parts.length, spread, process: parseInfo(info).run_id ?? '' };
  }

  async scan(rule: string, part: number, cursor: string, count: number): Promise<Scanned> {
    const { primary, partitions } = this.parts()[part]!;
    const { prefix } = partitions[0]!;
    const anyTag = escapeGlob(prefix).replace(/\{..\}$/, '{??}');
    const lead = counterId(rule, '');
    const pattern = `${anyTag}${escapeGlob(lead)}*`;
    const [next, names] = await this.inTime(primary.scan(cursor, 'MATCH', pattern, 'COUNT', count));
    // The keys of a slot that is being moved here are listed with the primary that they come from.
    const own = new Set(partitions.map((partition) => partition.prefix));
    const keys = names
      .filter((name) => own.has(name.slice(0, prefix.length)))
      .map((name) => name.slice(prefix.length + lead.length));
    return { keys, cursor: next };
  }

  async quotas(rule: string, keys: readonly string[]): Promise<(Counter | undefined)[]> {
    const { redis, partitions } = this.store;
    const ids = keys.map((key) => counterId(rule, key));
    const places = partitions.map((): number[] => []);
    for (const [i, id] of ids.entries()) places[partitionOf(id, partitions.length)]!.push(i);
    const counters = new Array<Counter | undefined>(keys.length);
    const read = async ({ prefix }: RedisPartition, own: number[]): Promise<void> => {
      const values = own.length > 0 ? await redis.mgetBuffer(own.map((i) => prefix + ids[i])) : [];
      for (const [i, value] of values.entries()) counters[own[i]!] = quotaIn(value);
    };
    await this.inTime(Promise.all(partitions.map((partition, i) => read(partition, places[i]!))));
    return counters;
  }

  apply(steps: readonly Step[]): Promise<Verdict[]> {
    return this.store.apply(steps);
  }

  private parts(): Part[] {
    const parts = new Map<Redis, Part>();
    for (const partition of this.store.partitions) {
      const primary = partition.primary();
      if (primary === undefined) throw new Error('Redis is not answering');
      if (!parts.has(primary)) parts.set(primary, { primary, partitions: [] });
      parts.get(primary)!.partitions.push(partition);
    }
    return [...parts.values()];
  }

  private inTime<T>(reply: Promise<T>): Promise<T> {
    return within(Math.max(STALL_MS, this.store.timeoutMs), 'Redis', reply);
  }
}
