import { within } from '../../runtime/deadline.js';
import { decodeRecord } from '../cluster/records.js';
import type { Connection } from '../store/redis/connection.js';
import { ROSTER_SCRIPT } from '../store/redis/scripts.gen.js';
import { ANSWER_MS } from './repeat.js';

export interface RosterEntry {
  readonly address: string;
  /** A `lone` node has no etcd. One that is `joining` has, but is no member just now. */
  readonly role: 'lone' | 'member' | 'joining';
  /** A lone node with no rules of its own gives the digest of its Envoy config. Those with the same are replicas. */
  readonly envoy?: string | undefined;
  /** It changes for as long as the node lives. */
  readonly heartbeat: number;
}

/** The nodes that have lately sent a heartbeat to this node's Redis database, under its namespace. */
export class Roster {
  /** How many of this node's heartbeats Redis has stored. */
  heartbeats = 0;

  constructor(
    private readonly redis: Connection,
    private readonly namespace: string,
    private readonly id: string,
  ) {}

  /** Sends a heartbeat, and resolves to the entries as they were before it, by id. Undefined if that fails. */
  async beat(self: Omit<RosterEntry, 'heartbeat'>): Promise<Map<string, RosterEntry> | undefined> {
    const key = `${this.namespace}:#nodes`;
    const entry = JSON.stringify({ ...self, heartbeat: this.heartbeats });
    try {
      const value = await within(ANSWER_MS, 'Redis', this.redis.eval(ROSTER_SCRIPT, 1, key, this.id, entry));
      const nodes =
        typeof value === 'string' ? decodeRecord<{ nodes: Record<string, RosterEntry> }>(key, { value }).nodes : {};
      this.heartbeats++;
      return new Map(Object.entries(nodes));
    } catch {
      // The store reports an outage itself.
      return undefined;
    }
  }
}
