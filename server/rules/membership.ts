import type { Logger } from 'pino';
import type { RulesDocument } from '../../core/rules/rules.js';
import { assignShards } from '../../core/sharding/shards.js';
import type { Timer } from '../../runtime/clock.js';
import type { Coordination, Write } from '../cluster/coordination.js';
import { encodeRecord, LEADER, MEMBERS, SHARD_MAP, type ShardMap } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import type { EnvoyConfig } from '../config/envoy/config.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { NodeFiles } from './files.js';
import { type OwnFile, ownFileOf, type Publisher } from './publisher.js';

const RECHECK_MS = 250;
/** How long an offer waits for its rules to come back from etcd. */
const IN_FORCE_MS = 2000;

/** A node's own rules, from a file, a folder or code. */
export interface RulesSource {
  /** They stand in until the cluster's are known. */
  readonly rules: RulesDocument;
  /** Offers the rules, and resolves. It then offers each good version that follows, until the signal aborts. */
  start(membership: Membership, signal: AbortSignal, log: Logger): Promise<void>;
}

/**
 * This node's part in running the cluster: it registers, publishes its files when they are due, stands for leader,
 * and as leader publishes the shard map. It compares what is stored with what should be, so a lost write is simply
 * made again.
 */
export class Membership implements ProblemSource {
  readonly files: NodeFiles;
  readonly publisher: Publisher;
  private readonly timer: Timer;
  private clients = 0;
  private joined = false;
  private working: Promise<void> | undefined;
  private stale = false;
  private stopped = false;
  private lastFault = '';

  constructor(
    readonly view: ClusterView,
    readonly coordination: Coordination,
    private readonly address: string,
    private readonly log: Logger,
  ) {
    this.files = new NodeFiles(view, coordination, address, log);
    this.publisher = this.files.publisher;
    view.on('change', () => this.reconcile());
    this.timer = view.localClock.every(RECHECK_MS, () => {
      this.clients = view.clients;
      this.reconcile();
    });
  }

  get leading(): boolean {
    return this.view.leader === this.view.id && this.coordination.connected;
  }

  get problems(): readonly Problem[] {
    return this.files.problems;
  }

  /** The rules of this node's file. `reworded` if its text has changed, even if they have not. */
  offer(rules: RulesDocument, reworded: boolean = false): Promise<void> {
    return this.offerFile(ownFileOf(rules), reworded);
  }

  async offerFile(file: OwnFile, reworded: boolean): Promise<void> {
    this.files.offerRules(file, reworded);
    await this.reconcile();
    await this.rulesInForce();
  }

  /** As `offer`, for an Envoy config, or for why it cannot be read. */
  offerEnvoy(read: EnvoyConfig | Error): Promise<void> {
    this.files.offerEnvoy(read);
    return this.reconcile();
  }

  /** Resolves when nothing is left to write. */
  reconcile(): Promise<void> {
    this.stale = true;
    this.files.observe();
    this.working ??= this.work();
    return this.working;
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.timer.cancel();
    await this.working;
  }

  private async work(): Promise<void> {
    // Changes that arrive together are seen together.
    await Promise.resolve();
    while (this.stale && !this.stopped && this.coordination.connected) {
      this.stale = false;
      for (const write of this.due()) await this.write(write);
      await this.files.publish((key, error) => this.failed(key, error));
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

  /** So that the first callers of a node with a new file meet its rules. */
  private rulesInForce(): Promise<void> {
    const { view, files } = this;
    return new Promise((resolve) => {
      const end = (): void => {
        timer.cancel();
        view.off('change', check);
        resolve();
      };
      const check = (): void => {
        if (!files.rules.pending || this.publisher.fault || view.unreadable.size > 0) end();
      };
      const timer = view.localClock.after(IN_FORCE_MS, end);
      view.on('change', check);
      check();
    });
  }

  private failed(key: string, { message: cause }: Error): void {
    if (cause !== this.lastFault) this.log.warn({ key, cause }, 'cannot write to etcd; will try again');
    this.lastFault = cause;
  }

  private shardMap(): ShardMap {
    const { id, owners, members, ownerLostAt } = this.view;
    const lost = owners.some((owner) => owner !== id && !members.has(owner));
    return {
      owners: assignShards(owners, [...new Set([id, ...members.keys()])]),
      lostAt: lost ? Math.round(this.view.clock.now()) : ownerLostAt,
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
    const { announcement, needsLead } = this.files;
    const writes: Write[] = [
      ...this.evictions(),
      { key: MEMBERS + id, value: encodeRecord({ id, address, clients, ...announcement }), leased: true },
    ];
    // Release 0.1 publishes a rules file only as leader, so a node that has none leaves the lead to one that has.
    const eligible = announcement.hasRules || ![...view.members.values()].some((member) => member.hasRules);
    const term = entries.get(LEADER);
    if (term === undefined) {
      if (eligible) writes.push({ key: LEADER, value: encodeRecord({ id }), ifRevision: 0, leased: true });
    } else if (needsLead && eligible) {
      // Written over, not deleted: in an election, a node of that release could win and bring its own file back.
      writes.push({ key: LEADER, value: encodeRecord({ id }), ifRevision: term.revision, leased: true });
    } else {
      // If the leader has changed and this node does not know it yet, the fence refuses each of these.
      const fence = { key: LEADER, created: term.created };
      if (view.leader === id) writes.push({ key: SHARD_MAP, value: encodeRecord(this.shardMap()), fence });
      if (view.leader === id && !eligible) writes.push({ key: LEADER, value: undefined, fence });
    }
    return writes.filter(({ key, value }) => entries.get(key)?.value !== value && !view.unreadable.has(key));
  }
}
