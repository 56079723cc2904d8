import { setTimeout as sleep } from 'node:timers/promises';
import { invalid } from '../../core/input.js';
import type { NodeState } from '../../proto/gen/weir/v1/admin.js';
import type { ClusterView } from '../cluster/view.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import type { PeerStates } from './peer-states.js';
import { addressesOf } from './problems.js';
import type { Roster, RosterEntry } from './roster.js';

/** So many heartbeats make a finding certain. Fewer may be a failover, or a node that is joining or leaving. */
const PROOF_BEATS = 3;
const JOIN_MS = 8000;
const JOIN_RETRY_MS = 250;

/** A node that uses this Redis and namespace, and is not of this cluster. */
interface Outsider extends RosterEntry {
  /** Its heartbeats that this node has seen, and this node's checks since the last of them. */
  readonly seen: number;
  readonly missed: number;
}

/**
 * Checks that the members of this cluster, and no other nodes, count in this node's Redis database. It goes by whose
 * heartbeats arrive there, so the spelling of an address does not matter, and nothing stored can lock a node out.
 */
export class RedisSharing implements ProblemSource {
  /** Members missing from the roster, with the heartbeats that each had sent when it was first missed. */
  private missing = new Map<string, number>();
  private elsewhere: NodeState[] = [];
  private outsiders = new Map<string, Outsider>();

  constructor(
    private readonly roster: Roster,
    private readonly view: ClusterView,
    private readonly peers: PeerStates,
    private readonly self: () => Omit<RosterEntry, 'heartbeat'>,
  ) {}

  get problems(): Problem[] {
    const outsiders = [...this.outsiders.values()].filter((each) => each.seen >= PROOF_BEATS);
    const problems: Problem[] = [];
    if (this.elsewhere.length > 0) {
      const text = `This node counts in another Redis database than ${addressesOf(this.elsewhere)}, so each admits the whole limit. Give every node the same --redis.`;
      problems.push({ kind: 'redis-differs', text });
    }
    if (outsiders.length > 0) {
      const replicas = this.self().envoy !== undefined && outsiders.every(({ envoy }) => envoy !== undefined);
      const text = replicas
        ? `This Redis and namespace are also used by ${addressesOf(outsiders)}, with another Envoy config. Give replicas the same config, and other services each their own --namespace.`
        : `This Redis and namespace are also used by ${addressesOf(outsiders)}, outside this cluster, so an edit reaches only some nodes, and rules of one name overwrite each other's counters. Give all the same --etcd, or each its own --namespace.`;
      problems.push({ kind: 'namespace-shared', text });
    }
    return problems;
  }

  /** Rejects if the members provably count elsewhere. With no proof either way, `check` finds out later. */
  async beforeJoining(): Promise<void> {
    const endAt = performance.now() + JOIN_MS;
    while (!(await this.check()) && this.missing.size > 0 && performance.now() < endAt) {
      if (this.elsewhere.length === this.missing.size) {
        throw invalid(
          `this node would count in another Redis database than the cluster's nodes (${addressesOf(this.elsewhere)}); give it the same --redis. To move a running cluster to a new Redis, give --allow-redis-move`,
        );
      }
      await sleep(JOIN_RETRY_MS);
      await this.peers.refresh();
    }
  }

  /** Sends a heartbeat. True if some other member's is there too. */
  async check(): Promise<boolean> {
    // Taken first, so that each heartbeat that they tell of is older than the roster.
    const members = this.peers.latest.filter((node) => node.redis === 'up' && node.redisHeartbeats > 0);
    const self = this.self();
    const entries = await this.roster.beat(self);
    // A roster without this node is new, or has been lost, so it proves nothing of earlier heartbeats.
    if (!entries?.has(this.view.id)) this.missing.clear();
    const absent = entries ? members.filter(({ id }) => !entries.has(id)) : [];
    this.missing = new Map(absent.map(({ id, redisHeartbeats }) => [id, this.missing.get(id) ?? redisHeartbeats]));
    this.elsewhere = absent.filter(({ id, redisHeartbeats }) => redisHeartbeats - this.missing.get(id)! >= PROOF_BEATS);
    if (entries) this.findOutsiders(entries, self);
    return entries !== undefined && absent.length < members.length;
  }

  /** A dead node's entry stays a while, but its heartbeat stands still. */
  private findOutsiders(
    entries: ReadonlyMap<string, RosterEntry>,
    { role, envoy }: Omit<RosterEntry, 'heartbeat'>,
  ): void {
    const before = this.outsiders;
    this.outsiders = new Map();
    for (const [id, entry] of entries) {
      const roles = [role, entry.role];
      const apart = roles.includes('lone') || (!roles.includes('joining') && !this.view.members.has(id));
      const replica = envoy !== undefined && entry.envoy === envoy;
      if (id === this.view.id || !apart || replica) continue;
      const last = before.get(id) ?? { ...entry, seen: 0, missed: 0 };
      const beat = last.heartbeat !== entry.heartbeat;
      const missed = beat ? 0 : last.missed + 1;
      this.outsiders.set(id, { ...entry, missed, seen: missed >= PROOF_BEATS ? 0 : last.seen + Number(beat) });
    }
  }
}
