import { Cluster, type Redis } from 'ioredis';
import { Deadlines, within } from '../../client/deadline.js';
import { WeirError } from '../../core/error.js';
import { counterId, type Step, type Store, type Verdict } from '../../core/step.js';
import type { StoreClock } from './memory.js';
import { packBatch, unpackReply } from './packing.js';
import type { Connection } from './redis-connection.js';
import { ScriptCall } from './script-call.js';
import { SplitStore } from './split.js';

/** How long a connection may stay silent before it is given up for a new one. */
export const STALL_MS = 1000;

export interface LaneOptions {
  readonly timeoutMs: number;
  readonly clock?: StoreClock | undefined;
}

/** The keys that one Lua call can reach: all of them, or one slot of a cluster. While Redis is away it fails at once. */
export class Lane implements Store {
  private stalled = false;
  private readonly deadlines = new Deadlines();
  /** While a slot is being moved, only a call with a single key is sure to find it. */
  private readonly byKey = new SplitStore<string>(
    (s) => counterId(s.limit.rule, s.key),
    (_, steps) => this.run(steps),
  );

  /** `heard` gets each failure, and undefined for each success. */
  constructor(
    private readonly redis: Connection,
    private readonly prefix: string,
    private readonly options: LaneOptions,
    private readonly heard: (lane: Lane, error: Error | undefined) => void,
  ) {}

  async apply(steps: readonly Step[]): Promise<Verdict[]> {
    if (this.stalled || this.redis.status !== 'ready') throw new WeirError('unavailable', 'Redis is not answering');
    const reply = this.run(steps);
    try {
      const verdicts = await this.deadlines.within(this.options.timeoutMs, 'Redis', reply);
      this.heard(this, undefined);
      return verdicts;
    } catch (error) {
      this.heard(this, error as Error);
      if (error instanceof WeirError) this.stall(reply);
      throw error;
    }
  }

  /** Deletes a counter. False if Redis did not confirm it. */
  async forget(id: string): Promise<boolean> {
    if (this.stalled || this.redis.status !== 'ready') return false;
    return within(STALL_MS, 'Redis', this.redis.del(this.prefix + id)).then(
      () => true,
      () => false,
    );
  }

  private run(steps: readonly Step[]): Promise<Verdict[]> {
    const [keys, input] = packBatch(steps, this.prefix, this.options.clock);
    const send = (withSource: boolean): Promise<Verdict[]> => {
      const call = new ScriptCall(keys, input, withSource);
      this.redis.sendCommand(call);
      const unpack = (reply: Buffer): Verdict[] => unpackReply(reply, steps.length);
      return call.promise.then(unpack, (error: Error) => {
        // After either of these, nothing has run.
        if (!this.stalled && error.message.startsWith('NOSCRIPT')) return send(true);
        if (!this.stalled && error.message.startsWith('TRYAGAIN') && keys.length > 1) return this.byKey.apply(steps);
        throw error;
      });
    };
    return send(false);
  }

  /** Sends nothing more behind a call that hangs: it would all be charged when Redis wakes. */
  private async stall(reply: Promise<unknown>): Promise<void> {
    if (this.stalled) return;
    this.stalled = true;
    const settled = reply.catch(() => {});
    await within(STALL_MS, 'Redis', settled).catch(() => this.primary()?.stream?.destroy());
    this.stalled = false;
  }

  private primary(): Redis | undefined {
    const { redis } = this;
    if (!(redis instanceof Cluster)) return redis.status === 'ready' ? redis : undefined;
    const address = redis.slots[new ScriptCall([this.prefix], Buffer.alloc(0), false).getSlot()!]?.[0];
    return redis.nodes('master').find(({ options }) => `${options.host}:${options.port}` === address);
  }
}
