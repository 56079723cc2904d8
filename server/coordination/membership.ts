import type { Logger } from 'pino';
import { steadyNow } from '../../client/clock.js';
import type { RulesDocument } from '../../core/rules.js';
import { assignShards } from '../../core/shards.js';
import type { EnvoyConfig } from '../envoy/config.js';
import type { Problem, ProblemSource } from '../health/problem.js';
import { Publisher } from '../rules/publisher.js';
import type { Coordination, Write } from './coordination.js';
import { ENVOY, encodeRecord, LEADER, MEMBERS, RULES, SHARD_MAP, type ShardMap } from './records.js';
import type { ClusterView } from './view.js';

const RECHECK_MS = 250;

/**
 * This node's part in running the cluster: it registers, stands for leader, and as leader publishes the shard
 * map and the rules. It compares what is stored with what should be, so a lost write is simply made again.
 */
export class Membership implements ProblemSource {
  readonly problems: readonly Problem[] = [];
  readonly publisher: Publisher;
  private readonly timer: NodeJS.Timeout;
  private envoyRecord: string | undefined;
  private clients = 0;
  private joined = false;
  private working: Promise<void> | undefined;
  private stale = false;
  private stopped = false;
  private lastFault = '';

  constructor(
    private readonly view: ClusterView,
    private readonly coordination: Coordination,
    private readonly address: string,
    private readonly log: Logger,
  ) {
    this.publisher = new Publisher(view, coordination, address, log);
    view.on('change', () => this.reconcile());
    this.timer = setInterval(() => {
      this.clients = view.clients;
      this.reconcile();
    }, RECHECK_MS).unref();
  }

  get leading(): boolean {
    return this.view.leader === this.view.id && this.coordination.connected;
  }

  /** The rules of this node's file, which it publishes whenever it leads. */
  offer(rules: RulesDocument): Promise<void> {
    this.publisher.offer(rules);
    return this.reconcile();
  }

  /** As `offer`, for an Envoy config. */
  offerEnvoy(domains: EnvoyConfig): Promise<void> {
    this.envoyRecord = encodeRecord({ domains });
    return this.reconcile();
  }

  /** Resolves when nothing is left to write. */
  reconcile(): Promise<void> {
    this.stale = true;
    this.working ??= this.work();
    return this.working;
  }

  async stop(): Promise<void> {
    this.stopped = true;
    clearInterval(this.timer);
    await this.working;
  }

  private async work(): Promise<void> {
    // Changes that arrive together are seen together.
    await Promise.resolve();
    while (this.stale && !this.stopped && this.coordination.connected) {
      this.stale = false;
      for (const write of this.due()) await this.write(write);
      await this.publishRules();
    }
    this.working = undefined;
  }

  private async write(write: Write): Promise<void> {
    try {
      if ((await this.coordination.write(write)) && write.key === LEADER && write.value) this.log.info('leading');
    } catch (error) {
      this.failed(write.key, error as Error);
    }
  }

  private async publishRules(): Promise<void> {
    const term = this.coordination.entries.get(LEADER);
    if (term === undefined || this.view.leader !== this.view.id) return;
    await this.publisher.publish({ key: LEADER, created: term.created }).catch((error) => this.failed(RULES, error));
  }

  private failed(key: string, { message: cause }: Error): void {
    if (cause !== this.lastFault) this.log.warn({ key, cause }, 'cannot write to etcd; will try again');
    this.lastFault = cause;
  }

  /** The leader if it has an Envoy config, or else the first member that has. */
  private envoyPublisher(): string | undefined {
    const { members, leader } = this.view;
    const able = [...members.values()].filter((member) => member.hasEnvoy).map((member) => member.id);
    return able.find((id) => id === leader) ?? able.sort()[0];
  }

  private shardMap(): ShardMap {
    const { id, owners, members, ownerLostAt } = this.view;
    const lost = owners.some((owner) => owner !== id && !members.has(owner));
    return {
      owners: assignShards(owners, [...new Set([id, ...members.keys()])]),
      lostAt: lost ? Math.round(steadyNow()) : ownerLostAt,
    };
  }

  /**
   * Removes a node that died on this address, which would stay a member, and perhaps the leader, until its lease ended.
   * Only before joining, or two live nodes that were given one address would remove each other for ever.
   */
  private evictions(): Write[] {
    const { id, members, leader } = this.view;
    this.joined ||= members.has(id);
    if (this.joined) return [];
    const dead = [...members.values()].filter(({ address }) => address === this.address);
    const writes: Write[] = dead.map((member) => ({ key: MEMBERS + member.id, value: undefined }));
    const term = this.coordination.entries.get(LEADER);
    if (term && dead.some((member) => member.id === leader))
      writes.push({ key: LEADER, value: undefined, fence: { key: LEADER, created: term.created } });
    return writes;
  }

  /** The writes that would make what is stored what it should be. */
  private due(): Write[] {
    const { view, address, clients } = this;
    const { entries } = this.coordination;
    const { id } = view;
    const hasRules = this.publisher.hasFile;
    const hasEnvoy = this.envoyRecord !== undefined || undefined;
    const writes: Write[] = [
      ...this.evictions(),
      { key: MEMBERS + id, value: encodeRecord({ id, address, clients, hasRules, hasEnvoy }), leased: true },
    ];
    // A leader without a rules file would keep the others' from ever being published.
    const eligible = hasRules || ![...view.members.values()].some((member) => member.hasRules);
    const term = entries.get(LEADER);
    if (term === undefined) {
      if (eligible) writes.push({ key: LEADER, value: encodeRecord({ id }), ifRevision: 0, leased: true });
    } else {
      // If the leader has changed and this node does not know it yet, the fence refuses each of these.
      const fence = { key: LEADER, created: term.created };
      if (view.leader === id) writes.push({ key: SHARD_MAP, value: encodeRecord(this.shardMap()), fence });
      if (view.leader === id && !eligible) writes.push({ key: LEADER, value: undefined, fence });
      if (hasEnvoy && this.envoyPublisher() === id) writes.push({ key: ENVOY, value: this.envoyRecord, fence });
    }
    return writes.filter(({ key, value }) => entries.get(key)?.value !== value && !view.unreadable.has(key));
  }
}
