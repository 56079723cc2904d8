import { pause } from '../../../runtime/cancel.js';
import type { Clock } from '../../../runtime/clock.js';
import type { Peers } from '../../cluster/peers.js';
import type { FailoverStore } from './failover-store.js';

const PROBE_MS = 1000;
/** How long a node waits for the others. Each finds Redis again within half a second. */
const CATCH_UP_MS = 700;
const RETRY_MS = 25;

/**
 * Watches one partition, and after a failure puts it right before decisions go there again. The nodes do each stage
 * together: first they restore the levels that Redis lost, of which the highest counts, and then they add what each
 * admitted meanwhile.
 */
export class Recovery {
  private probedAt = Number.NEGATIVE_INFINITY;
  private running: Promise<void> | undefined;
  private checking: Promise<void> | undefined;

  constructor(
    private readonly store: FailoverStore,
    private readonly partition: number,
    private readonly peers: Pick<Peers, 'catchUp'>,
    private readonly onLoss: () => void,
    private readonly clock: Clock,
  ) {}

  /** Call often. It never rejects. */
  tick(): Promise<void> {
    const { store } = this;
    if (store.live && this.clock.now() - this.probedAt < PROBE_MS) return Promise.resolve();
    this.running ??= this.run()
      .catch(() => store.fail())
      .finally(() => {
        this.running = undefined;
      });
    return this.running;
  }

  /** Does this node's part of a stage, for a node that waits. False if Redis is not back here in time. */
  async catchUp(writeBack: boolean): Promise<boolean> {
    for (
      const endAt = this.clock.now() + CATCH_UP_MS;
      this.clock.now() < endAt;
      await pause(RETRY_MS, undefined, this.clock)
    ) {
      try {
        await this.check();
        if (writeBack) await this.store.writeBacks.flush();
        return true;
      } catch {}
    }
    return false;
  }

  /** True once Redis has all that any node had admitted. Levels are restored first, as after a failure. */
  async flush(): Promise<boolean> {
    const { store, peers, partition } = this;
    if (!store.live) return false;
    for (const writeBack of [false, true]) {
      const done = await Promise.all([this.catchUp(writeBack), peers.catchUp({ partition, writeBack }, CATCH_UP_MS)]);
      if (done.includes(false)) return false;
    }
    return true;
  }

  private async run(): Promise<void> {
    const { store, peers, partition } = this;
    const wasLive = store.live;
    await this.check();
    if (store.live) return store.writeBacks.flush();
    // It failed meanwhile, so that probe says nothing of the calls that got no answer.
    if (wasLive) await this.check();
    // Redis may have lost only what others had charged.
    await peers.catchUp({ partition, writeBack: false }, CATCH_UP_MS);
    const othersDone = peers.catchUp({ partition, writeBack: true }, CATCH_UP_MS);
    await Promise.all([store.writeBacks.flush(), othersDone]);
    await store.writeBacks.flush();
    // The owners' levels include what the others admitted, which a later write-back would then add again.
    if (await othersDone) await store.raiseBuckets();
    if (!store.lost) store.resume();
  }

  /** Resolves once Redis answers, and has again all that it had told this node. */
  private check(): Promise<void> {
    this.checking ??= this.probeAndRestore().finally(() => {
      this.checking = undefined;
    });
    return this.checking;
  }

  private async probeAndRestore(): Promise<void> {
    const { store } = this;
    this.probedAt = this.clock.now();
    await store.probe().catch((error) => (store.lost ? store.probe() : Promise.reject(error)));
    if (store.lost) this.onLoss();
    if (store.lost || store.unconfirmed) await store.restore();
  }
}
