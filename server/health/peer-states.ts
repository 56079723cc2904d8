import { NodeState } from '../../proto/gen/weir/v1/admin.js';
import { PeerServiceService } from '../../proto/gen/weir/v1/peer.js';
import type { Peers } from '../cluster/peers.js';
import type { Member } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';

/** What the other members say of themselves. Their roles are as this node sees them. */
export class PeerStates {
  /** From the last `refresh`. */
  latest: readonly NodeState[] = [];

  constructor(
    private readonly view: ClusterView,
    private readonly peers: Peers,
  ) {}

  ask(): Promise<NodeState[]> {
    return Promise.all(this.view.others.map((member) => this.askOne(member)));
  }

  async refresh(): Promise<void> {
    this.latest = await this.ask();
  }

  private async askOne({ id, address, clients }: Member): Promise<NodeState> {
    const answer = await this.peers.ask(id, PeerServiceService.describe, {});
    // A new node may have taken the address of one that died.
    const told = answer?.node?.id === id ? answer.node : NodeState.fromPartial({ id, clients, silent: true });
    return { ...told, address, leader: this.view.leader === id, shards: this.view.shardsOf(id) };
  }
}
