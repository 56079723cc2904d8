import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import type { Fleet } from '../../core/limits/outage-share.js';
import { Rules, type RulesDocument } from '../../core/rules/rules.js';
import { shardOf } from '../../core/sharding/shards.js';
import { type Clock, systemClock } from '../../runtime/clock.js';
import type { EnvoyConfig } from '../config/envoy/config.js';
import { Domains } from '../config/envoy/domains.js';
import { digest } from '../config/layer.js';
import { OVERRIDES, type Patch, RuleTables } from '../config/tables.js';
import { ClusterClock } from './clock.js';
import type { Coordination, Entry } from './coordination.js';
import { InProcessCoordination } from './in-process.js';
import {
  decodeRecord,
  ENVOY,
  type EnvoyRecord,
  LEADER,
  type LeaderRecord,
  MEMBERS,
  type Member,
  ROLLOUTS,
  type RolloutRecord,
  RULES,
  type RulesVersion,
  SHARD_MAP,
  type ShardMap,
  UNNUMBERED,
} from './records.js';
import { decodeVersion, digestOf, isWhole, patchOf, replay, type StoredVersion, versionOf } from './stored-rules.js';

/** The cluster as this node last saw it. It is all in memory, so no decision waits for etcd. */
export class ClusterView extends EventEmitter<{
  /** With what has changed in `ruleTables`, and what was there before. */
  rules: [patch: Patch, undo: Patch];
  members: [];
  change: [];
}> {
  /** The time that nodes agree on, for the records that they share. */
  readonly clock: ClusterClock;
  readonly members = new Map<string, Member>();
  leader: string | undefined;
  owners: readonly string[] = [];
  ownersChangedAt = Number.NEGATIVE_INFINITY;
  /** See `ShardMap.lostAt`. */
  ownerLostAt: number | undefined;
  /** The SDK clients connected to this node. */
  clients = 0;
  /** Their document lacks the overrides. */
  rules: Rules;
  /** What `rules` were made from, changed in place. They outlast the stored record, so a node can store that again. */
  readonly ruleTables: RuleTables;
  rulesVersion: RulesVersion = versionOf(UNNUMBERED);
  /** The record that was last read. */
  storedRules: StoredVersion = { ...UNNUMBERED, rules: {} };
  /** The digest of the rules that this node began with. */
  readonly standIn: string;
  /** Its rules are among `rules.limits`, and not in their document. */
  envoy: Domains | undefined;
  /** 0 until the cluster's rules are known. */
  rulesRevision = 0;
  /** By their keys. They too outlast the stored records. */
  readonly rollouts = new Map<string, RolloutRecord>();
  /** Keys whose value this release cannot read. It keeps what it had, and writes none of them. */
  readonly unreadable = new Set<string>();

  private rulesMark = '';
  private wholeDocument: RulesDocument | undefined;
  /** When the fleet last had each size. A size that a later one equals or passes is dropped, so this stays short. */
  private earlierSizes: { size: number; until: number }[] = [];

  /** `initial` stands in until the cluster's rules are known. */
  constructor(
    readonly id: string,
    initial: RulesDocument,
    private readonly coordination: Coordination,
    private readonly log: Logger,
    envoy?: EnvoyConfig,
    /** This node's own time, timers and random numbers. */
    readonly localClock: Clock = systemClock,
  ) {
    super();
    this.clock = new ClusterClock(!this.alone, localClock);
    this.envoy = envoy && new Domains(envoy);
    this.ruleTables = RuleTables.of({ ...UNNUMBERED, rules: initial });
    this.standIn = digest(JSON.stringify(initial));
    this.rules = this.compile();
    coordination.on('change', (key) => this.read(key));
  }

  /** The rules in force with their overrides. It is made anew after each change, so decisions never use it. */
  get document(): RulesDocument {
    this.wholeDocument ??= this.ruleTables.document();
    return this.wholeDocument;
  }

  /** False while this node may have missed a change. */
  get current(): boolean {
    return this.coordination.current;
  }

  /** This node has no etcd, and so is its own cluster. */
  get alone(): boolean {
    return this.coordination instanceof InProcessCoordination && this.members.size <= 1;
  }

  /** A node of release 0.1 is a member. */
  get hasFirstRelease(): boolean {
    for (const { id, files } of this.members.values()) if (id !== this.id && files === undefined) return true;
    return false;
  }

  /** Every member but this node. */
  get others(): Member[] {
    return [...this.members.values()].filter(({ id }) => id !== this.id);
  }

  /** Whom the shard map names for a key or breaker. It may be this node, or one that has gone. */
  ownerIdOf(id: string): string | undefined {
    return this.owners[shardOf(id)];
  }

  /** Another node that owns the key or breaker; undefined if this node does, or nobody. */
  ownerOf(id: string): Member | undefined {
    const owner = this.ownerIdOf(id);
    return owner === undefined || owner === this.id ? undefined : this.members.get(owner);
  }

  shardsOf(id: string): number {
    return this.owners.filter((owner) => owner === id).length;
  }

  /** How many clients all nodes have, and the place of this node's first among them. */
  fleet(): Fleet {
    let size = this.clients;
    let index = 0;
    for (const member of this.members.values()) {
      if (member.id === this.id) continue;
      size += member.clients;
      if (member.id < this.id) index += member.clients;
    }
    return { size, index };
  }

  /** Whether the fleet has this many clients, or lately had. */
  hadClients(least: number, withinMs: number): boolean {
    return this.mostClients(withinMs) >= least;
  }

  /** The most that the fleet has lately had: clients that move between nodes go uncounted for a moment. */
  mostClients(withinMs: number): number {
    const from = this.localClock.steadyNow() - withinMs;
    return Math.max(this.fleet().size, this.earlierSizes.find(({ until }) => until >= from)?.size ?? 0);
  }

  /** Call before the fleet's size may change. */
  noteSize(): void {
    const { size } = this.fleet();
    this.earlierSizes = [
      ...this.earlierSizes.filter((earlier) => earlier.size > size),
      { size, until: this.localClock.steadyNow() },
    ];
  }

  private compile(): Rules {
    const { ruleTables } = this;
    return new Rules(ruleTables.main('rules'), this.envoy?.rules, (name) => ruleTables.rows(OVERRIDES + name));
  }

  private readRules(entry: Entry): [patch: Patch, undo: Patch] {
    const { entries } = this.coordination;
    const [record, mark] = [decodeVersion(RULES, entry), digestOf(entry.value)];
    let patch: Patch = [];
    if (!isWhole(record) && record.after === this.rulesMark) patch = patchOf(record, entries);
    else if (mark !== this.rulesMark) patch = this.ruleTables.patchTo(replay(record, entries));
    const undo = this.ruleTables.apply(patch);
    try {
      this.rules = this.compile();
    } catch (error) {
      this.ruleTables.apply(undo);
      this.rules = this.compile();
      throw error;
    }
    if (patch.length > 0) this.wholeDocument = undefined;
    [this.storedRules, this.rulesVersion, this.rulesMark] = [record, versionOf(record), mark];
    this.rulesRevision = entry.revision;
    return [patch, undo];
  }

  private read(key: string): void {
    const entry = this.coordination.entries.get(key);
    try {
      if (key === RULES) {
        const [patch, undo] = entry ? this.readRules(entry) : [[], []];
        this.emit('rules', patch, undo);
      } else if (key === ENVOY) {
        if (entry) this.envoy = new Domains(decodeRecord<EnvoyRecord>(key, entry).domains);
        this.rules = this.compile();
        this.emit('rules', [], []);
      } else if (key === SHARD_MAP) {
        if (this.owners.length > 0) this.ownersChangedAt = this.localClock.steadyNow();
        const map = entry && decodeRecord<ShardMap>(key, entry);
        this.owners = map?.owners ?? [];
        this.ownerLostAt = map?.lostAt;
      } else if (key === LEADER) {
        // Cleared first: if the record cannot be read, this node must not go on as if it led.
        this.leader = undefined;
        this.leader = entry && decodeRecord<LeaderRecord>(key, entry).id;
      } else if (key.startsWith(ROLLOUTS)) {
        if (entry) this.rollouts.set(key, decodeRecord<RolloutRecord>(key, entry));
      } else if (key.startsWith(MEMBERS)) {
        this.noteSize();
        if (entry) this.members.set(key.slice(MEMBERS.length), decodeRecord<Member>(key, entry));
        else this.members.delete(key.slice(MEMBERS.length));
        this.emit('members');
      } else {
        return;
      }
      this.unreadable.delete(key);
    } catch (error) {
      this.unreadable.add(key);
      this.log.error({ key, cause: (error as Error).message }, 'cannot read a stored record; leaving it as it is');
    }
    this.emit('change');
  }
}
