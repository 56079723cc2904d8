import { type GetStatusResponse, NodeState } from '../../proto/gen/weir/v1/admin.js';
import { PeerServiceService } from '../../proto/gen/weir/v1/peer.js';
import type { Member } from '../coordination/records.js';
import type { ClusterView } from '../coordination/view.js';
import type { Peers } from '../peers.js';
import type { LocalAdmin } from './local.js';

function problemsOf(view: ClusterView, nodes: readonly NodeState[]): string[] {
  const where = (holds: (node: NodeState) => boolean, say: (addresses: string) => string): string[] => {
    const addresses = nodes.filter(holds).map((node) => node.address);
    return addresses.length > 0 ? [say(addresses.join(', '))] : [];
  };
  const orphans = view.owners.filter((owner) => !nodes.some((node) => node.id === owner)).length;
  return [
    ...where(
      (node) => node.silent,
      (addresses) => `No answer from ${addresses}.`,
    ),
    ...where(
      (node) => node.redis === 'down',
      (addresses) => `Redis is down for ${addresses}, so limits are enforced from memory.`,
    ),
    ...where(
      (node) => node.etcd === 'down',
      (addresses) => `etcd is down for ${addresses}, so rules cannot change and the list of nodes may be old.`,
    ),
    ...(nodes.some((node) => node.leader) ? [] : ['There is no leader.']),
    ...(orphans > 0 ? [`${orphans} shards have no live owner.`] : []),
    ...nodes
      .filter((node) => node.rulesFault)
      .map((node) => `${node.address} refused its rules file: ${node.rulesFault}`),
  ];
}

/** Roles are as this node sees them; the rest is each node's own word. */
export async function getStatus(view: ClusterView, peers: Peers, local: LocalAdmin): Promise<GetStatusResponse> {
  const ask = async ({ id, address, clients }: Member): Promise<NodeState> => {
    const answer = await peers.ask(id, PeerServiceService.describe, {});
    // A new node may have taken the address of one that died.
    const told = answer?.node?.id === id ? answer.node : NodeState.fromPartial({ id, clients, silent: true });
    return { ...told, address, leader: view.leader === id, shards: view.shardsOf(id) };
  };
  const others = await Promise.all(view.others.map(ask));
  const nodes = [local.describe(), ...others].sort((a, b) => a.address.localeCompare(b.address));
  const problems = problemsOf(view, nodes);
  return {
    nodes,
    leader: view.leader ?? '',
    shards: view.owners.length,
    clients: nodes.reduce((sum, node) => sum + node.clients, 0),
    rulesVersion: view.rulesRecord.version,
    degraded: problems.length > 0,
    problems,
  };
}
