import type { LostNode } from '../../proto/gen/weir/v1/admin.js';
import type { Coordination } from '../cluster/coordination.js';
import { decodeRecord, encodeRecord, MEMBERS } from '../cluster/records.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import type { PeerStates } from './peer-states.js';
import { addressesOf } from './problems.js';

const NODES = 'nodes/';

interface NodeRecord {
  readonly address: string;
  /** It drained while others were lost. The next new node takes its place, so that a restart hides no loss. */
  readonly drained?: true | undefined;
}

/**
 * Each member keeps a record that outlasts its lease, and deletes it when it drains. A record with no member is a lost
 * node. So no node has to witness a death, and the list holds even if all die at once.
 */
export class LostNodes implements ProblemSource {
  private readonly records = new Map<string, NodeRecord & { id: string; revision: number }>();
  private address: string | undefined;
  /** The nodes that this one may replace: those that were gone or silent when it started, and still are. Empty once it has. */
  private replaceable: Set<string> | undefined;
  /** The node whose record this one last tried to delete, if etcd did not say how that went. */
  private unconfirmed: string | undefined;
  private working: Promise<void> = Promise.resolve();

  constructor(
    private readonly id: string,
    private readonly coordination: Coordination,
    private readonly peers: PeerStates,
  ) {
    coordination.on('change', (key) => {
      if (key.startsWith(NODES)) this.read(key);
      else if (key === MEMBERS + id && !this.records.has(id)) this.check();
    });
  }

  get list(): LostNode[] {
    return [...this.records.values()]
      .filter(({ id, drained }) => id !== this.id && !drained && !this.isMember(id))
      .map(({ id, address }) => ({ id, address }))
      .sort((a, b) => a.address.localeCompare(b.address));
  }

  get problems(): Problem[] {
    const { list } = this;
    if (list.length === 0) return [];
    const text = `Lost without draining: ${addressesOf(list)}. Start a node in the place of each, or run weir nodes dismiss ADDRESS.`;
    return [{ kind: 'lost-node', text }];
  }

  /** Call once the peers have been asked, and before this node becomes a member. */
  start(address: string): void {
    this.address = address;
    this.noteReplaceable();
  }

  /** Writes what is due. What fails is tried again at the next call. */
  check(): Promise<void> {
    this.working = this.working.then(() => this.write()).catch(() => {});
    return this.working;
  }

  /** Resolves to the lost nodes that had this address or id. */
  async dismiss(node: string): Promise<LostNode[]> {
    const named = this.list.filter(({ id, address }) => node === id || node === address);
    for (const { id } of named) await this.coordination.write({ key: NODES + id, value: undefined });
    return named;
  }

  /** Call before this node leaves the cluster. */
  async close(): Promise<void> {
    const { address, coordination } = this;
    if (address === undefined) return;
    this.address = undefined;
    await this.working;
    const key = NODES + this.id;
    const keepsPlace = this.list.length > 0 && this.records.has(this.id) && !coordination.full;
    const value = keepsPlace ? encodeRecord({ address, drained: true }) : undefined;
    await coordination.write({ key, value }).catch(() => {});
  }

  private isMember(id: string): boolean {
    return this.coordination.entries.has(MEMBERS + id);
  }

  private read(key: string): void {
    const id = key.slice(NODES.length);
    const entry = this.coordination.entries.get(key);
    this.records.delete(id);
    if (entry === undefined) return;
    try {
      const { address, drained } = decodeRecord<NodeRecord>(key, entry);
      this.records.set(id, { id, address: `${address}`, drained, revision: entry.revision });
    } catch {
      // A record in a newer format is left to the nodes that can read it.
    }
  }

  private noteReplaceable(): void {
    const { latest } = this.peers;
    const goneOrAsked = (id: string): boolean => !this.isMember(id) || latest.some((node) => node.id === id);
    if (this.coordination.connected) this.replaceable ??= new Set([...this.records.keys()].filter(goneOrAsked));
    for (const { id, silent } of latest) if (!silent) this.replaceable?.delete(id);
  }

  private async write(): Promise<void> {
    const { id, address, coordination } = this;
    if (address === undefined || !coordination.connected) return;
    this.noteReplaceable();
    if (!this.isMember(id)) return;
    if (!coordination.entries.has(NODES + id))
      await coordination.write({ key: NODES + id, value: encodeRecord({ address }), ifRevision: 0 });
    await this.replaceOne(this.replaceable!);
    if (this.list.length > 0) return;
    for (const record of [...this.records.values()].filter(({ drained }) => drained))
      await coordination.write({ key: NODES + record.id, value: undefined });
  }

  /** A node that died just before this one started is still a member, and is replaced when its lease ends. */
  private async replaceOne(replaceable: Set<string>): Promise<void> {
    if (this.unconfirmed !== undefined && !this.records.has(this.unconfirmed)) replaceable.clear();
    const candidates = [...this.records.values()].filter(({ id }) => replaceable.has(id));
    candidates.sort((a, b) => Number(b.drained ?? false) - Number(a.drained ?? false));
    const predecessors = candidates.filter(({ address }) => address === this.address);
    for (const { id, revision } of predecessors.length > 0 ? predecessors : candidates) {
      if (this.isMember(id)) continue;
      this.unconfirmed = id;
      // Of several new nodes, only one succeeds.
      const replaced = await this.coordination.write({ key: NODES + id, value: undefined, ifRevision: revision });
      this.unconfirmed = undefined;
      if (replaced) return replaceable.clear();
    }
  }
}
