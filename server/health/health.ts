import type { Logger } from 'pino';
import type { Coordination } from '../cluster/coordination.js';
import type { Peers } from '../cluster/peers.js';
import type { ClusterView } from '../cluster/view.js';
import type { RedisStore } from '../store/redis/redis.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { LostNodes } from './lost-nodes.js';
import { PeerStates } from './peer-states.js';
import { clusterProblems, ETCD_DOWN, ETCD_FULL, redisDown } from './problems.js';
import { RedisSettings } from './redis-settings.js';
import { RedisSharing } from './redis-sharing.js';
import { repeat } from './repeat.js';
import { Roster, type RosterEntry } from './roster.js';

interface HealthSettings {
  readonly namespace: string;
  readonly etcd: readonly string[];
  readonly allowEviction: boolean;
  readonly allowRedisMove: boolean;
  readonly log: Logger;
}

export interface HealthParts {
  readonly view: ClusterView;
  readonly coordination: Coordination;
  readonly peers: Peers;
  readonly redis: RedisStore | undefined;
  /** Where other nodes reach this one. */
  readonly address: () => string;
  /** The digest of this node's Envoy config, if it has a source of one. */
  readonly envoyDigest: () => string | undefined;
  /** The node's other parts that can have problems. */
  readonly sources: () => readonly (ProblemSource | undefined)[];
}

/** Runs a node's checks of its stores and its peers, and gathers the problems of all its parts. */
export class Health implements ProblemSource {
  readonly peers: PeerStates;
  readonly lost: LostNodes;
  readonly roster: Roster | undefined;
  readonly redisSettings: RedisSettings | undefined;
  private readonly sharing: RedisSharing | undefined;
  private readonly stopping = new AbortController();

  constructor(
    private readonly settings: HealthSettings,
    private readonly parts: HealthParts,
  ) {
    const { view, coordination, peers, redis, address } = parts;
    this.peers = new PeerStates(view, peers);
    this.lost = new LostNodes(view.id, coordination, this.peers);
    if (redis === undefined) return;
    this.roster = new Roster(redis.redis, settings.namespace, view.id);
    this.redisSettings = new RedisSettings(redis.redis, settings, settings.log);
    this.sharing = new RedisSharing(this.roster, view, this.peers, () => ({
      address: address(),
      role: this.role,
      envoy: this.replicaOf,
    }));
  }

  /** This node's own. */
  get problems(): Problem[] {
    const { redis, coordination, sources } = this.parts;
    const problems: Problem[] = [];
    if (redis && !redis.up) problems.push(redisDown(redis.cause));
    if (coordination.full) problems.push(ETCD_FULL);
    else if (!coordination.connected) problems.push(ETCD_DOWN);
    return problems.concat([this.redisSettings, this.sharing, ...sources()].flatMap((each) => each?.problems ?? []));
  }

  /** The cluster's, given what the other nodes said. */
  ofCluster(others: PeerStates['latest'] = this.peers.latest): Problem[] {
    return [...clusterProblems(this.parts.view, others), ...this.lost.problems];
  }

  private get role(): RosterEntry['role'] {
    const { view, coordination } = this.parts;
    if (this.settings.etcd.length === 0) return 'lone';
    return coordination.connected && view.members.has(view.id) ? 'member' : 'joining';
  }

  /** Nodes that have nothing but one Envoy config need no etcd to agree on their rules. */
  private get replicaOf(): string | undefined {
    const { view, envoyDigest } = this.parts;
    const onlyEnvoy = view.rules.limits.size === (view.envoy?.rules.length ?? 0);
    return this.role === 'lone' && onlyEnvoy ? envoyDigest() : undefined;
  }

  /** Call once the stores have started, and before anything is counted. Rejects if this node must not use its Redis. */
  async beforeJoining(): Promise<void> {
    await Promise.all([this.redisSettings?.beforeJoining(), this.peers.refresh()]);
    await (this.settings.allowRedisMove ? this.sharing?.check() : this.sharing?.beforeJoining());
  }

  /** Call just before this node becomes a member. */
  start(): void {
    const { signal } = this.stopping;
    if (this.settings.etcd.length > 0) {
      this.lost.start(this.parts.address());
      repeat(signal, () => this.peers.refresh().then(() => this.lost.check()));
    }
    for (const part of [this.redisSettings, this.sharing]) if (part) repeat(signal, () => part.check());
  }

  /** Call before this node leaves the cluster. */
  close(): Promise<void> {
    this.stopping.abort();
    return this.lost.close();
  }
}
