import { EventEmitter } from 'node:events';
import { MAX_COUNT } from '../../core/input.js';
import type { Limit } from '../../core/limits/limit.js';
import { isBarelyUsed } from '../../core/limits/reset.js';
import { BACKDATE, counterId, PEEK, type Store, step } from '../../core/limits/step.js';
import type { KeyId } from '../../proto/gen/weir/v1/limiter.js';
import { type ForgetRequest, PeerServiceService } from '../../proto/gen/weir/v1/peer.js';
import { within } from '../../runtime/deadline.js';
import type { BanList } from '../bans/ban-list.js';
import type { Peers } from '../cluster/peers.js';
import { type BanRecord, encodeRecord } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import type { LeaseAllocator } from '../leases/allocator.js';
import type { Failover } from '../store/failover/failover.js';
import type { MemoryStore } from '../store/memory.js';
import type { SharedStore } from '../store/partition.js';

/** All that can hold something of a key on one node. */
export interface ResetParts {
  readonly view: ClusterView;
  readonly store: Store;
  readonly memory: MemoryStore;
  readonly redis: SharedStore | undefined;
  readonly failover: Failover | undefined;
  readonly leases: LeaseAllocator;
  readonly bans: BanList;
  readonly peers: Peers;
}

/**
 * A quota's counter is emptied and not deleted, since it also holds the last period's figure. One with no usage is not
 * written: a reset brings no anchor, so it must not be what starts the key's next period. False if Redis is down.
 */
async function emptyQuota(store: Store, limit: Limit, key: string): Promise<boolean> {
  const [level] = await store.apply([step(limit, key, PEEK, 0)]);
  const [last] = level!.resetMs > 0 ? await store.apply([step(limit, key, BACKDATE, -MAX_COUNT, 0)]) : [level];
  return !last!.degraded;
}

/** Gives keys their full allowance back, and ends their lockouts and pauses. It emits `reset` for each key that clients must hear of. */
export class Resets extends EventEmitter<{ reset: [KeyId] }> {
  constructor(private readonly parts: ResetParts) {
    super();
  }

  /** A service's reset. False if Redis or a node has not confirmed it in the time that a decision may take. */
  async request({ rule, key }: KeyId): Promise<boolean> {
    const { view, peers } = this.parts;
    const work = this.clear(view.rules.limitFor(rule, key), key);
    if (peers.timeoutMs === 0) return work;
    return within(1.5 * peers.timeoutMs, 'a reset', work, view.localClock).catch(() => false);
  }

  /** `silent` are the addresses of the nodes that did not answer. */
  async everywhere(limit: Limit, key: string): Promise<{ stored: boolean; silent: string[] }> {
    const { view, peers, bans } = this.parts;
    const { rule } = limit;
    // Redis goes first, so that a client which asks again at once is not refused again.
    const stored = await this.clearInRedis(limit, key);
    this.here({ rule, key, ban: '', pause: '' });
    // Every node may hold a level for the key, and have clients that remember a refusal.
    const liftIn = (last: BanRecord | undefined): string => (last?.lifted ? encodeRecord(last) : '');
    const request = { rule, key, ban: liftIn(bans.lastOf(rule, key)), pause: liftIn(bans.pauses.lastOf(rule, key)) };
    const { others } = view;
    const answers = await Promise.all(others.map(({ id }) => peers.ask(id, PeerServiceService.forget, request)));
    return { stored, silent: others.filter((_, i) => !answers[i]).map(({ address }) => address) };
  }

  /** This node's part. It may know of a lockout that the sender has yet to hear of. */
  here({ rule, key, ban, pause }: ForgetRequest): void {
    const { bans } = this.parts;
    if (ban !== '') bans.hear(ban);
    if (pause !== '') bans.pauses.hear(pause);
    this.forgetUsage(rule, key);
    if (this.hasLockout(rule, key)) bans.lift(rule, key);
    if (bans.pauseLeftMs(rule, key) > 0) bans.pauses.lift(rule, key);
    this.emit('reset', { rule, key });
  }

  private async clear(limit: Limit, key: string): Promise<boolean> {
    const [level] = await this.parts.store.apply([step(limit, key, PEEK, 0)]);
    const paused = this.parts.bans.pauseLeftMs(limit.rule, key) > 0;
    if (!isBarelyUsed(limit, level!) || paused || this.hasLockout(limit.rule, key)) {
      const { stored, silent } = await this.everywhere(limit, key);
      return stored && silent.length === 0;
    }
    const stored = level!.resetMs === 0 || (await this.clearInRedis(limit, key));
    this.forgetUsage(limit.rule, key);
    return stored;
  }

  /** A policy's ban is an operator's to lift. */
  private hasLockout(rule: string, key: string): boolean {
    const { view, bans } = this.parts;
    return !view.rules.bans.has(rule) && bans.remembers(rule, key);
  }

  private async clearInRedis(limit: Limit, key: string): Promise<boolean> {
    const { redis, store } = this.parts;
    if (redis === undefined) return true;
    return limit.calendar ? emptyQuota(store, limit, key) : redis.forget(limit.rule, key);
  }

  private forgetUsage(rule: string, key: string): void {
    const { view, memory, failover, leases } = this.parts;
    const limit = view.rules.limits.get(rule)?.limitFor(key);
    if (limit?.calendar) emptyQuota(memory, limit, key);
    else memory.table.delete(counterId(rule, key));
    failover?.forget(rule, key);
    leases.reset(rule, key);
  }
}
