import type { ConnectionOptions } from 'node:tls';
import { Cluster } from 'ioredis';
import type { Logger } from 'pino';
import { counterId, type Step, type Store, type Verdict } from '../../../core/limits/step.js';
import { within } from '../../../runtime/deadline.js';
import { NotRun, partitionOf, type SharedStore, Unreadable } from '../partition.js';
import { overPartitions } from '../split.js';
import { causeOf } from './cause.js';
import { type Connection, openRedis } from './connection.js';
import { RedisKeys } from './keys.js';
import { type PartitionOptions, RedisPartition, STALL_MS } from './partition.js';

/**
 * On a Redis Cluster each key bears one of these hash tags, whose slots lie evenly over the range. They are few so
 * that a batch stays a few calls, and divide evenly over 2, 3, 4, 6, 8 or 12 primaries. Part of the stored format.
 */
export const TAGS: readonly string[] = '8n bq ps ei 3c 3v md ss aq tk fi 3w 9v ci 5c dq b7 p5 6v 6c x8 us s5 a7'.split(
  ' ',
);
/** A Redis that fails some calls and not others is logged no more often than this. */
const QUIET_MS = 5000;
const SCAN_PAGE = 1000;

export interface RedisStoreOptions extends PartitionOptions {
  url: string;
  tls?: ConnectionOptions | undefined;
  /** The prefix of every key, so that several clusters can share one Redis. */
  namespace: string;
  log: Logger;
}

/** Counters in Redis: one Lua call a batch, or on a cluster one for each slot that the batch touches. */
export class RedisStore implements Store, SharedStore {
  /** For health checks and lists of keys. Counters are written through the partitions only. */
  readonly redis: Connection;
  readonly partitions: readonly RedisPartition[];
  readonly keys: RedisKeys = new RedisKeys(this);
  private readonly whole: Store;
  private readonly failing = new Set<RedisPartition | undefined>();
  private unreadableAt = Number.NEGATIVE_INFINITY;
  private warnedAt = Number.NEGATIVE_INFINITY;
  private warned = false;

  constructor(private readonly options: RedisStoreOptions) {
    this.redis = openRedis(options.url, options.tls);
    this.redis.on('error', (error) => this.heard(undefined, error));
    this.redis.on('ready', () => this.heard(undefined, undefined));
    this.redis.on('connect', () => this.watchHandshake());
    const prefixes = this.redis instanceof Cluster ? TAGS.map((tag) => `{${tag}}`) : [''];
    const heard = this.heard.bind(this);
    this.partitions = prefixes.map(
      (tag) => new RedisPartition(this.redis, `${options.namespace}:${tag}`, options, heard),
    );
    this.redis.on('close', () => {
      for (const partition of this.partitions) partition.interrupted = true;
    });
    this.whole = overPartitions(this.partitions);
  }

  get timeoutMs(): number {
    return this.options.timeoutMs;
  }

  get up(): boolean {
    return this.redis.status === 'ready' && this.failing.size === 0;
  }

  /** Why Redis is not `up`, in its own words or the driver's. */
  cause = '';

  /** Waits for the first attempt only. A node starts without Redis, and keeps trying. */
  async start(): Promise<void> {
    const { redis } = this;
    const connected = redis.connect().then(async () => {
      if (!(redis instanceof Cluster)) return;
      const late = redis.nodes('master').filter((primary) => primary.status !== 'ready');
      await Promise.all(late.map((primary) => new Promise((ready) => primary.once('ready', ready))));
    });
    await within(2 * STALL_MS, 'Redis', connected).catch((error) => this.heard(undefined, error));
  }

  apply(steps: readonly Step[]): Promise<Verdict[]> {
    return this.whole.apply(steps);
  }

  /** Deletes a key's counter. False if Redis did not confirm it. */
  forget(rule: string, key: string): Promise<boolean> {
    const id = counterId(rule, key);
    return this.partitions[partitionOf(id, this.partitions.length)]!.forget(id);
  }

  async *scan(): AsyncIterable<string[]> {
    const { redis } = this;
    const tagged = `${this.options.namespace}:${redis instanceof Cluster ? '{??}' : ''}`;
    for (const primary of redis instanceof Cluster ? redis.nodes('master') : [redis]) {
      let cursor = '0';
      do {
        const page = primary.scan(cursor, 'MATCH', `${tagged}*`, 'COUNT', SCAN_PAGE);
        const [next, names] = await within(Math.max(STALL_MS, this.timeoutMs), 'Redis', page);
        cursor = next;
        yield names.map((name) => name.slice(tagged.length));
      } while (cursor !== '0');
    }
  }

  close(): void {
    this.redis.disconnect();
  }

  /** The kernel accepts connections for a hung Redis, and ioredis would wait on one for good. */
  private watchHandshake(): void {
    const { redis } = this;
    if (redis instanceof Cluster) return;
    const { stream } = redis;
    const giveUp = (): void => {
      if (redis.status === 'connect') stream.destroy();
    };
    setTimeout(giveUp, 2 * STALL_MS).unref();
  }

  /** With no partition, the failure or success is that of the connection. */
  private heard(partition: RedisPartition | undefined, error: Error | undefined): void {
    const { log } = this.options;
    if (error instanceof Unreadable) {
      if (performance.now() - this.unreadableAt < QUIET_MS) return;
      this.unreadableAt = performance.now();
      log.error(
        { keys: [...error.ids].slice(0, 10), cause: error.message },
        'cannot read counters; deciding them from memory',
      );
      return;
    }
    // Redis answered with a refusal, so it is not down.
    if (error instanceof NotRun && error.why !== 'failed') return;
    if (error === undefined) {
      if (this.failing.size === 0) return;
      this.failing.delete(partition);
      this.failing.delete(undefined);
      if (partition === undefined) this.failing.clear();
      if (this.failing.size > 0 || !this.warned) return;
      this.warned = false;
      log.info('Redis is back');
      return;
    }
    this.failing.add(partition);
    this.cause = causeOf(error);
    if (this.warned || performance.now() - this.warnedAt < QUIET_MS) return;
    this.warned = true;
    this.warnedAt = performance.now();
    log.warn({ cause: this.cause }, 'Redis failed; deciding from memory');
  }
}
