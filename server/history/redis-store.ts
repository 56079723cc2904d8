import { within } from '../../runtime/deadline.js';
import type { RedisStore } from '../store/redis/redis.js';
import { EXPIRE_SCRIPT, HISTORY_SCRIPT } from '../store/redis/scripts.gen.js';
import type { HistoryStore } from './store.js';

const ANSWER_MS = 2000;
const KEYS_A_CALL = 200;

const seconds = (ms: number): number => Math.max(0, Math.ceil(ms / 1000));

/** History in Redis, with no command that counters do not need too. */
export class RedisHistory implements HistoryStore {
  private readonly prefix: string;

  constructor(
    private readonly store: Pick<RedisStore, 'redis' | 'up' | 'cause'>,
    namespace: string,
  ) {
    // No rule's name begins with #. The braces keep all records in one slot of a Cluster, so one call can read many.
    this.prefix = `${namespace}:#{history}:`;
  }

  get up(): boolean {
    return this.store.up;
  }

  async read(names: readonly string[]): Promise<(Buffer | undefined)[]> {
    const values = await this.call((redis) => redis.mgetBuffer(names.map((name) => this.prefix + name)));
    return values.map((value) => value ?? undefined);
  }

  async write(name: string, value: Buffer, lifeMs: number, ifHeader?: Buffer): Promise<boolean> {
    const input = [value, Math.max(1, seconds(lifeMs)), ...(ifHeader ? [ifHeader] : [])];
    return (await this.call((redis) => redis.eval(HISTORY_SCRIPT, 1, this.prefix + name, ...input))) === 1;
  }

  /** Sets the lives of those records that exist. */
  async expire(records: readonly { name: string; lifeMs: number }[]): Promise<void> {
    for (let from = 0; from < records.length; from += KEYS_A_CALL) {
      const part = records.slice(from, from + KEYS_A_CALL);
      const input = [...part.map(({ name }) => this.prefix + name), ...part.map(({ lifeMs }) => seconds(lifeMs))];
      await this.call((redis) => redis.eval(EXPIRE_SCRIPT, part.length, ...input));
    }
  }

  private async call<T>(send: (redis: RedisStore['redis']) => Promise<T>): Promise<T> {
    const { store } = this;
    const { redis } = store;
    const down = (): Error => new Error(`Redis is down${store.cause && `: ${store.cause}`}`);
    if (redis.status !== 'ready') throw down();
    return within(ANSWER_MS, 'Redis', send(redis)).catch((error) => {
      throw redis.status === 'ready' ? error : down();
    });
  }
}
