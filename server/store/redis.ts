import type { ConnectionOptions } from 'node:tls';
import { Cluster } from 'ioredis';
import type { Logger } from 'pino';
import { within } from '../../client/deadline.js';
import { hash } from '../../core/hash.js';
import { counterId, type Step, type Store, type Verdict } from '../../core/step.js';
import { Lane, type LaneOptions, STALL_MS } from './lane.js';
import { type Connection, openRedis } from './redis-connection.js';
import { SplitStore } from './split.js';

/**
 * On a Redis Cluster each key bears one of these hash tags, whose slots lie evenly over the range. They are few so
 * that a batch stays a few calls, and divide evenly over 2, 3, 4, 6, 8 or 12 primaries. Part of the stored format.
 */
export const TAGS: readonly string[] = '8n bq ps ei 3c 3v md ss aq tk fi 3w 9v ci 5c dq b7 p5 6v 6c x8 us s5 a7'.split(
  ' ',
);
/** A Redis that fails some calls and not others is logged no more often than this. */
const QUIET_MS = 5000;

export interface RedisStoreOptions extends LaneOptions {
  url: string;
  tls?: ConnectionOptions | undefined;
  /** Leads every key, so that several clusters can share one Redis. */
  namespace: string;
  log: Logger;
}

/** Counters in Redis: one Lua call a batch, or on a cluster one for each slot that the batch touches. */
export class RedisStore implements Store {
  /** For health checks. Counters are read and written through the lanes only. */
  readonly redis: Connection;
  private readonly lanes: readonly Lane[];
  private readonly whole: Store;
  private readonly failing = new Set<Lane | undefined>();
  private warnedAt = Number.NEGATIVE_INFINITY;
  private warned = false;

  constructor(private readonly options: RedisStoreOptions) {
    this.redis = openRedis(options.url, options.tls);
    this.redis.on('error', (error) => this.heard(undefined, error));
    this.redis.on('ready', () => this.heard(undefined, undefined));
    this.redis.on('connect', () => this.watchHandshake());
    const prefixes = this.redis instanceof Cluster ? TAGS.map((tag) => `{${tag}}`) : [''];
    this.lanes = prefixes.map(
      (tag) => new Lane(this.redis, `${options.namespace}:${tag}`, options, (lane, error) => this.heard(lane, error)),
    );
    this.whole = this.through((lane) => lane);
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
    return this.lanes[hash(id) % this.lanes.length]!.forget(id);
  }

  /** This store with each lane wrapped, so that the loss of one primary need not touch the keys of the others. */
  through(wrap: (lane: Store) => Store): Store {
    const stores = this.lanes.map(wrap);
    if (stores.length === 1) return stores[0]!;
    return new SplitStore<Store>(
      (s) => stores[hash(counterId(s.limit.rule, s.key)) % stores.length]!,
      (store, steps) => store.apply(steps),
    );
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

  /** With no lane, the news is of the connection. */
  private heard(lane: Lane | undefined, error: Error | undefined): void {
    const { log } = this.options;
    if (error === undefined) {
      if (this.failing.size === 0) return;
      this.failing.delete(lane);
      this.failing.delete(undefined);
      if (lane === undefined) this.failing.clear();
      if (this.failing.size > 0 || !this.warned) return;
      this.warned = false;
      log.info('Redis is back');
      return;
    }
    this.failing.add(lane);
    this.cause = error.message;
    if (this.warned || performance.now() - this.warnedAt < QUIET_MS) return;
    this.warned = true;
    this.warnedAt = performance.now();
    log.warn({ cause: error.message }, 'Redis failed; deciding from memory');
  }
}
