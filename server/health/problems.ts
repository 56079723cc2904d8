// The problems that follow from the state of the stores and of the cluster.
import type { NodeState } from '../../proto/gen/weir/v1/admin.js';
import type { ClusterView } from '../cluster/view.js';
import type { Problem } from '../support/problem.js';

/** Each has a series from the start, so that Prometheus sees it begin. docs/health.md explains them. */
export const KINDS: readonly string[] = [
  ...['silent-node', 'lost-node', 'no-leader', 'orphan-shards', 'etcd-down', 'etcd-full'],
  ...['redis-down', 'redis-acl', 'redis-can-evict', 'redis-evicted', 'redis-differs', 'namespace-shared'],
  ...['data-loss', 'backlog-full', 'counter-expiry', 'state-file', 'memory-full'],
  ...['rules-file', 'rules-differ', 'breakers-full', 'bans-full', 'token-refused', 'access-file', 'xds-down'],
];

export const ETCD_DOWN: Problem = {
  kind: 'etcd-down',
  text: 'etcd is down, so rules cannot change and the list of nodes may be old.',
};

export const ETCD_FULL: Problem = {
  kind: 'etcd-full',
  text: 'etcd is full (NOSPACE), so no change is stored and no node can join. Compact and defragment it, then run etcdctl alarm disarm.',
};

export function redisDown(cause: string): Problem {
  const text = 'Redis is down, so limits are enforced from memory';
  return { kind: 'redis-down', text: cause ? `${text}: ${cause}` : `${text}.` };
}

export function addressesOf(nodes: readonly { readonly address: string }[]): string {
  return nodes
    .map(({ address }) => address)
    .sort()
    .join(', ');
}

/** What no node can say of itself. */
export function clusterProblems(view: ClusterView, others: readonly NodeState[]): Problem[] {
  const live = (id: string | undefined): boolean => id === view.id || (id !== undefined && view.members.has(id));
  const silent = others.filter((node) => node.silent && live(node.id));
  const orphans = view.owners.filter((owner) => !live(owner)).length;
  const problems: Problem[] = [];
  if (silent.length > 0) problems.push({ kind: 'silent-node', text: `No answer from ${addressesOf(silent)}.` });
  if (!live(view.leader)) problems.push({ kind: 'no-leader', text: 'There is no leader.' });
  if (orphans > 0) problems.push({ kind: 'orphan-shards', text: `${orphans} shards have no live owner.` });
  return problems;
}
