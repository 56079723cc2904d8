import type { Logger } from 'pino';
import { counterId, type Store } from '../../../core/limits/step.js';
import type { Level } from '../../../core/usage/levels.js';
import type { PendingWriteBack, WriteBack } from '../../../core/usage/write-back.js';
import type { CatchUp } from '../../../proto/gen/weir/v1/peer.js';
import type { Clock, Timer } from '../../../runtime/clock.js';
import type { Coordination } from '../../cluster/coordination.js';
import type { HandedLevels } from '../../cluster/peers.js';
import type { Problem, ProblemSource } from '../../support/problem.js';
import { anyRule } from '../internal-rules.js';
import { partitionOf, type SharedStore } from '../partition.js';
import { overPartitions } from '../split.js';
import { ExpiryKeeper } from './expiry-keeper.js';
import { type FailoverParts, FailoverStore } from './failover-store.js';
import { Handover } from './handover.js';
import { Recovery } from './recovery.js';

/** The longest that a leaving node spends on passing its levels on. */
const HAND_OVER_MS = 3000;
const TICK_MS = 50;
const SWEPT_A_TICK = 480;
/** How long a loss stays among the node's problems, so that an alert can fire and a person can see why. */
const SHOWN_MS = 15 * 60_000;

/** Counts in Redis, and keeps usage through its outages. */
export class Failover implements ProblemSource {
  readonly store: Store;
  private readonly stores: readonly FailoverStore[];
  private readonly recoveries: readonly Recovery[];
  private readonly handover: Handover;
  private readonly expiry: ExpiryKeeper;
  private readonly clock: Clock;
  private timer: Timer | undefined;
  private lostAt = Number.NEGATIVE_INFINITY;
  private overflowedAt = Number.NEGATIVE_INFINITY;
  private evictions = 0;

  /** `parts.maxKeys` is for all partitions together. */
  constructor(
    redis: SharedStore,
    private readonly parts: Omit<FailoverParts, 'timeoutMs'>,
    coordination: Coordination,
    private readonly log: Logger,
  ) {
    const { partitions, timeoutMs } = redis;
    this.clock = parts.view.localClock;
    const each = { ...parts, timeoutMs, maxKeys: Math.ceil(parts.maxKeys / partitions.length) };
    this.stores = partitions.map((partition) => new FailoverStore(partition, each));
    this.recoveries = this.stores.map((store, i) => new Recovery(store, i, parts.peers, () => this.lost(), this.clock));
    this.store = overPartitions(this.stores);
    this.handover = new Handover(parts.view, coordination, log);
    this.expiry = new ExpiryKeeper(parts.view, redis, log, async (steps) => {
      const stepsOf = (store: FailoverStore): typeof steps =>
        steps.filter((s) => this.storeOf(s.limit.rule, s.key) === store);
      for (const store of this.stores) await store.touch(stepsOf(store));
    });
    this.expiry.on('slowed', (rule, keys) => {
      for (const store of this.stores) store.revise(rule, keys);
    });
  }

  get problems(): Problem[] {
    const now = this.clock.now();
    const problems: Problem[] = [];
    if (now - this.lostAt < SHOWN_MS) {
      const text =
        'Redis lost data in the last 15 minutes. Nodes restored the usage that they knew; other keys began afresh.';
      problems.push({ kind: 'data-loss', text });
    }
    if (now - this.overflowedAt < SHOWN_MS) {
      const text = 'Too many keys were used while Redis was down, so some of their calls will not be charged.';
      problems.push({ kind: 'backlog-full', text });
    }
    return [...problems, ...this.expiry.problems];
  }

  /** Every decision goes to Redis. */
  get live(): boolean {
    return this.stores.every((store) => store.live);
  }

  /** Has every node write its backlog back to Redis. True once all have. */
  async flush(): Promise<boolean> {
    this.adopt();
    return (await Promise.all(this.recoveries.map((recovery) => recovery.flush()))).every(Boolean);
  }

  /** Resolves after the first attempt to reach Redis. */
  async start(): Promise<void> {
    this.expiry.start();
    this.adopt();
    await Promise.all(this.recoveries.map((recovery) => recovery.tick()));
    this.timer = this.clock.every(TICK_MS, () => this.tick());
  }

  async writeBack(writeBack: WriteBack): Promise<void> {
    await Promise.all(this.split({ ...writeBack, at: this.clock.now() }).map(([store, part]) => store.takeOver(part)));
  }

  levelOf(rule: string, key: string): Level | undefined {
    return this.storeOf(rule, key).standby.levelOf(rule, key);
  }

  takeStoredLevel(rule: string, key: string): Level | undefined {
    return this.storeOf(rule, key).standby.takeStored(rule, key);
  }

  async catchUp({ partition, writeBack }: CatchUp): Promise<boolean> {
    return (await this.recoveries[partition]?.catchUp(writeBack)) ?? false;
  }

  forget(rule: string, key: string): void {
    this.storeOf(rule, key).forget(rule, key);
  }

  /** Takes the levels of a node that is leaving. */
  learn({ storedLevels, standbyLevels }: HandedLevels): void {
    const now = this.clock.now();
    const learn = (level: Level, stored: boolean): void => {
      const limit = anyRule(this.parts.view.rules, level.rule)?.limitFor(level.key, level.terms);
      const store = this.storeOf(level.rule, level.key);
      if (limit === undefined || (store.live && !stored)) return;
      (stored ? store.levels : store.standby.heard).learn(limit, level, now);
      store.unconfirmed ||= !store.live;
    };
    for (const level of storedLevels) learn(level, true);
    for (const level of standbyLevels) learn(level, false);
  }

  /** Gives the other nodes the levels that this one knows. */
  async handOverLevels(): Promise<void> {
    const endAt = this.clock.now() + HAND_OVER_MS;
    for (const kind of ['standbyLevels', 'storedLevels'] as const) {
      for (const { standby, levels } of this.stores) {
        for (const page of (kind === 'storedLevels' ? levels : standby.heard).pages(() => this.clock.now())) {
          if (this.clock.now() > endAt || !(await this.parts.peers.handOver({ [kind]: page }))) return;
        }
      }
    }
  }

  /** Leaves with the cluster what Redis has yet to hear. */
  async handOverBacklog(): Promise<void> {
    // What a live Redis has just been sent is about to be confirmed.
    await Promise.allSettled(this.stores.filter((store) => store.live).map((store) => store.writeBacks.flush()));
    await this.handover.leave(this.stores.flatMap((store) => store.unwritten()));
  }

  close(): void {
    this.timer?.cancel();
  }

  private storeOf(rule: string, key: string): FailoverStore {
    return this.stores[partitionOf(counterId(rule, key), this.stores.length)]!;
  }

  private split(writeBack: PendingWriteBack): [FailoverStore, PendingWriteBack][] {
    const { admitted, refunds = [] } = writeBack;
    const storeOf = ({ rule, key }: { rule: string; key: string }): FailoverStore => this.storeOf(rule, key);
    // One with refunds was made by a node, for a single partition.
    if (refunds.length > 0) return [[storeOf(refunds[0]!), writeBack]];
    const stores = admitted.map(storeOf);
    return [...new Set(stores)].map((store) => [
      store,
      { ...writeBack, admitted: admitted.filter((_, i) => stores[i] === store) },
    ]);
  }

  private tick(): void {
    for (const recovery of this.recoveries) recovery.tick();
    for (const store of this.stores) store.sweep(SWEPT_A_TICK / this.stores.length);
    this.adopt();
    if (this.live) this.expiry.tick();
    const evictions = this.stores.reduce((sum, store) => sum + store.writeBacks.backlog.evictions, 0);
    if (evictions > this.evictions) [this.evictions, this.overflowedAt] = [evictions, this.clock.now()];
  }

  /** Takes on the write-backs of nodes that have left. */
  private adopt(): void {
    this.handover.collect((writeBack) => Promise.all(this.split(writeBack).map(([store, part]) => store.adopt(part))));
  }

  private lost(): void {
    const now = this.clock.now();
    // The partitions of a cluster find it out one after another.
    if (now - this.lostAt > 1000) this.log.warn('Redis lost data; restoring the usage that this node knows');
    this.lostAt = now;
  }
}
