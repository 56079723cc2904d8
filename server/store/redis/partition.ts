import { randomUUID } from 'node:crypto';
import { Cluster, type Redis } from 'ioredis';
import { WeirError } from '../../../core/error.js';
import { counterId, type Step, type Store, type Verdict } from '../../../core/limits/step.js';
import { Deadlines, within } from '../../../runtime/deadline.js';
import type { StoreClock } from '../memory.js';
import { type Answer, NotRun, type Partition, type Probe, type Stamp, Unreadable } from '../partition.js';
import { SplitStore } from '../split.js';
import type { Connection } from './connection.js';
import { packBatch, unpackProbe, unpackReply } from './packing.js';
import { ScriptCall } from './script-call.js';

/** How long a connection may stay silent before it is given up for a new one. */
export const STALL_MS = 1000;
export const FORMAT = 1;
const REFUSALS: Record<string, NotRun['why']> = { WEIRLATE: 'late', WEIRLOST: 'lost' };

export interface PartitionOptions {
  readonly timeoutMs: number;
  readonly clock?: StoreClock | undefined;
}

/** One call of the script for each batch. While Redis is away it fails at once. */
export class RedisPartition implements Partition, Store {
  /**
   * The connection has closed since the last numbered call. That call fails even if Redis is back, so that the node
   * recovers with the others: Redis may have lost only what they had charged.
   */
  interrupted = false;
  private stalled = false;
  /** The store's clock less this host's, once the two have been found to be in different calendar periods. */
  private skewMs = 0;
  private readonly deadlines = new Deadlines();
  /** The store's clock, and this node's receipt. */
  private readonly ownKeys: string[];
  /** While a slot is being moved, only a call with a single key is sure to find it. */
  private readonly byKey = new SplitStore<string>(
    (s) => counterId(s.limit.rule, s.key),
    async (_, steps) => unpackReply(await this.run(steps, undefined), steps),
  );

  /** `heard` gets each failure, and undefined for each success. */
  constructor(
    private readonly redis: Connection,
    readonly prefix: string,
    private readonly options: PartitionOptions,
    private readonly heard: (partition: RedisPartition, error: Error | undefined) => void,
  ) {
    this.ownKeys = [`${prefix}#clock`, `${prefix}#receipt:${randomUUID()}`];
  }

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    return (await this.send(steps, undefined, false)).verdicts;
  }

  send(steps: readonly Step[], stamp: Stamp | undefined, patient: boolean): Promise<Answer> {
    if (stamp && !patient && this.interrupted) return this.failOnce();
    return this.inTime(patient, () =>
      this.run(steps, stamp).then(
        (reply) => ({ verdicts: unpackReply(reply, steps), stamped: stamp !== undefined }),
        async (error: Error) => {
          // A write-back must stay whole, and can wait.
          const whole = patient && steps[0]!.joined;
          if (this.stalled || whole || !error.message.startsWith('TRYAGAIN')) throw error;
          return { verdicts: await this.byKey.apply(steps), stamped: false };
        },
      ),
    );
  }

  probe(stamp: Stamp): Promise<Probe | undefined> {
    if (this.interrupted) return this.failOnce();
    return this.inTime(true, () =>
      this.run([], stamp).then(unpackProbe, (error: Error) => {
        if (!error.message.startsWith('TRYAGAIN')) throw error;
        return undefined;
      }),
    );
  }

  /** Deletes a counter. False if Redis did not confirm it. */
  async forget(id: string): Promise<boolean> {
    if (this.stalled || this.redis.status !== 'ready') return false;
    return within(STALL_MS, 'Redis', this.redis.del(this.prefix + id)).then(
      () => true,
      () => false,
    );
  }

  private failOnce(): Promise<never> {
    this.interrupted = false;
    return Promise.reject(new NotRun('failed', 'the connection to Redis was lost'));
  }

  private async inTime<T>(patient: boolean, call: () => Promise<T>): Promise<T> {
    if (this.stalled || this.redis.status !== 'ready') throw new NotRun('failed', 'Redis is not answering');
    const { timeoutMs } = this.options;
    const reply = call();
    try {
      const answer = await this.deadlines.within(patient ? Math.max(STALL_MS, timeoutMs) : timeoutMs, 'Redis', reply);
      this.heard(this, undefined);
      return answer;
    } catch (error) {
      if (error instanceof WeirError) this.stall(reply);
      this.heard(this, error as Error);
      throw error;
    }
  }

  private run(steps: readonly Step[], stamp: Stamp | undefined, again: boolean = false): Promise<Buffer> {
    const [keys, input] = packBatch(steps, this.prefix, this.options.clock, stamp, Date.now() + this.skewMs);
    if (stamp) keys.push(...this.ownKeys);
    const send = (withSource: boolean): Promise<Buffer> => {
      const call = new ScriptCall(keys, input, withSource);
      this.redis.sendCommand(call);
      return call.promise.catch((error: Error) => {
        if (!this.stalled && error.message.startsWith('NOSCRIPT')) return send(true);
        if (!this.stalled && !again && error.message.startsWith('WEIRCLOCK')) {
          this.skewMs = Number(error.message.split(' ')[1]) - Date.now();
          return this.run(steps, stamp, true);
        }
        throw error.name === 'ReplyError' ? this.refusal(error.message, keys) : error;
      });
    };
    return send(false);
  }

  private refusal(message: string, keys: readonly string[]): NotRun {
    const [code = '', ...found] = message.split(' ');
    if (code !== 'WEIRFORMAT') return new NotRun(REFUSALS[code] ?? 'failed', message);
    const values = found.map((each) => each.split(':').map(Number) as [place: number, format: number]);
    const ids = values.map(([place]) => keys[place - 1]!.slice(this.prefix.length));
    const cause = `a counter is stored in format ${values[0]![1]}; this node reads format ${FORMAT}`;
    return new Unreadable(new Set(ids), values[0]![1] === FORMAT ? 'a value is not a counter' : cause);
  }

  /** Sends nothing more behind a call that hangs: it would all be charged when Redis wakes. */
  private async stall(reply: Promise<unknown>): Promise<void> {
    if (this.stalled) return;
    this.stalled = true;
    const settled = reply.catch(() => {});
    await within(STALL_MS, 'Redis', settled).catch(() => this.primary()?.stream?.destroy());
    this.stalled = false;
  }

  /** The connection to the server that has these keys. */
  primary(): Redis | undefined {
    const { redis } = this;
    if (!(redis instanceof Cluster)) return redis.status === 'ready' ? redis : undefined;
    const address = redis.slots[new ScriptCall([this.prefix], Buffer.alloc(0), false).getSlot()!]?.[0];
    return redis.nodes('master').find(({ options }) => `${options.host}:${options.port}` === address);
  }
}
