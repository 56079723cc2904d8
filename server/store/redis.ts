import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import { within } from '../../client/deadline.js';
import { WeirError } from '../../core/error.js';
import type { Step, Store, Verdict } from '../../core/step.js';
import type { StoreClock } from './memory.js';
import { packBatch, unpackReply } from './packing.js';
import { openRedis } from './redis-connection.js';
import { ScriptCall } from './script-call.js';

/** How long a connection may stay silent before it is given up for a new one. */
const STALL_MS = 1000;

export interface RedisStoreOptions {
  url: string;
  /** Leads every key, so that several clusters can share one Redis. */
  namespace: string;
  timeoutMs: number;
  log: Logger;
  clock?: StoreClock;
}

/** Counters in Redis, one Lua call a batch. While Redis is away or hung it fails at once. */
export class RedisStore implements Store {
  private readonly redis: Redis;
  private stalled = false;
  private failing = false;

  constructor(private readonly options: RedisStoreOptions) {
    this.redis = openRedis(options.url);
    this.redis.on('error', (error) => this.failed(error));
  }

  get up(): boolean {
    return this.redis.status === 'ready' && !this.failing;
  }

  /** Waits for the first attempt only. A node starts without Redis, and keeps trying. */
  async start(): Promise<void> {
    await within(2 * STALL_MS, 'Redis', this.redis.connect()).catch((error) => this.failed(error));
  }

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    const { namespace, timeoutMs, clock, log } = this.options;
    if (this.stalled || this.redis.status !== 'ready') throw new WeirError('unavailable', 'Redis is not answering');
    const reply = this.run(...packBatch(steps, `${namespace}:`, clock));
    try {
      const verdicts = unpackReply(await within(timeoutMs, 'Redis', reply));
      if (this.failing) log.info('Redis is back');
      this.failing = false;
      return verdicts;
    } catch (error) {
      this.failed(error as Error);
      if (error instanceof WeirError) this.stall(reply);
      throw error;
    }
  }

  close(): void {
    this.redis.disconnect();
  }

  private run(keys: readonly string[], input: Buffer, withSource: boolean = false): Promise<Buffer> {
    const call = new ScriptCall(keys, input, withSource);
    this.redis.sendCommand(call);
    return call.promise.catch((error: Error) => {
      // Redis did not know the script, so nothing has run.
      if (error.message.startsWith('NOSCRIPT') && !this.stalled) return this.run(keys, input, true);
      throw error;
    });
  }

  /** Sends nothing more behind a call that hangs: it would all be charged when Redis wakes. */
  private async stall(reply: Promise<unknown>): Promise<void> {
    if (this.stalled) return;
    this.stalled = true;
    await within(STALL_MS, 'Redis', reply).catch(() => {
      if (this.redis.status === 'ready') this.redis.stream.destroy();
    });
    this.stalled = false;
  }

  private failed(error: Error): void {
    if (!this.failing) this.options.log.warn({ cause: error.message }, 'Redis failed; deciding from memory');
    this.failing = true;
  }
}
