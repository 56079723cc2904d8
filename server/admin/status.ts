import type { GetStatusResponse, NodeState } from '../../proto/gen/weir/v1/admin.js';
import type { Grant } from '../access/grant.js';
import type { ClusterView } from '../cluster/view.js';
import type { Health } from '../health/health.js';
import { addressesOf, ETCD_DOWN, redisDown } from '../health/problems.js';
import type { LocalAdmin } from './local.js';

/** In a rolling upgrade, a node of 0.1.0 lists no problems, and has only these three fields to tell them by. */
function sentencesOf({ problems, redis, etcd, rulesFault }: NodeState): string[] {
  if (problems.length > 0) return problems.map(({ text }) => text);
  return [
    ...(redis === 'down' ? [redisDown('').text] : []),
    ...(etcd === 'down' ? [ETCD_DOWN.text] : []),
    ...(rulesFault ? [`The rules file was refused: ${rulesFault}`] : []),
  ];
}

/** Each problem's text once. Unless every node has it, the addresses of those that do come first. */
function nodeProblems(nodes: readonly NodeState[]): string[] {
  const sayers = new Map<string, NodeState[]>();
  for (const node of nodes) {
    for (const text of new Set(sentencesOf(node))) sayers.set(text, [...(sayers.get(text) ?? []), node]);
  }
  return [...sayers].map(([text, some]) => (some.length === nodes.length ? text : `${addressesOf(some)}: ${text}`));
}

/** A problem's text may name any team's rules or tokens, so a limited token is told only its kind. */
function withoutNames(node: NodeState): NodeState {
  const kinds = node.problems.map(({ kind }) => kind);
  if (kinds.length === 0 && node.rulesFault) kinds.push('rules-file');
  const problems = kinds.map((kind) => ({ kind, text: `The problem is ${kind}. An admin's token shows its cause.` }));
  return { ...node, rulesFault: '', problems };
}

export async function getStatus(
  view: ClusterView,
  health: Health,
  local: LocalAdmin,
  grant: Grant | undefined,
): Promise<GetStatusResponse> {
  const others = await health.peers.ask();
  const all = [local.describe(), ...others].sort((a, b) => a.address.localeCompare(b.address));
  const nodes = grant ? all.map(withoutNames) : all;
  const problems = [...health.ofCluster(others).map(({ text }) => text), ...nodeProblems(nodes)];
  return {
    nodes,
    leader: view.leader ?? '',
    shards: view.owners.length,
    clients: nodes.reduce((sum, node) => sum + node.clients, 0),
    rulesVersion: view.rulesVersion.version,
    degraded: problems.length > 0,
    problems,
    lost: health.lost.list,
    token: grant && { name: grant.token, edit: [...grant.patterns.edit] },
  };
}
