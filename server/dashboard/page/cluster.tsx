import type { JSX } from 'preact';
import type { LostNode, NodeState } from '../../../proto/gen/weir/v1/admin.js';
import { ActionButton } from './actions.js';
import { CHANGE_TIMEOUT_MS, call } from './api.js';
import { amount } from './format.js';
import { List } from './list.js';
import { Card } from './parts.js';
import { isAdmin } from './rights.js';
import type { Snapshot } from './snapshot.js';

function faultOf({ silent, redis, etcd, rulesFault, problems }: NodeState): string {
  if (silent) return 'no answer';
  if (problems.length > 0) return [...new Set(problems.map(({ kind }) => kind))].join(', ');
  return [redis === 'down' && 'no Redis', etcd === 'down' && 'no etcd', rulesFault && 'bad rules file']
    .filter(Boolean)
    .join(', ');
}

function NodeRow({ node }: { node: NodeState }): JSX.Element {
  const fault = faultOf(node);
  return (
    <tr>
      <td>
        <span class="row wrap">
          <span>
            <span class={fault ? 'dot warn' : 'dot good'} />
            <span class="key">{node.address}</span>
          </span>
          {node.leader && <span class="badge muted">leader</span>}
          {fault && <span class="warn small">{fault}</span>}
        </span>
      </td>
      <td class="number">{amount(node.shards)}</td>
      <td class="number">{node.silent ? '?' : amount(node.clients)}</td>
    </tr>
  );
}

function LostRow({ node: { id, address }, onEnd }: { node: LostNode; onEnd: (() => void) | undefined }): JSX.Element {
  async function dismiss(): Promise<string> {
    const { dismissed } = await call('dismissNode', { node: id }, CHANGE_TIMEOUT_MS);
    return dismissed.length > 0
      ? `Dismissed the node ${address}.`
      : `The node ${address} was no longer listed as lost.`;
  }
  return (
    <tr>
      <td>
        <span class="row wrap">
          <span>
            <span class="dot bad" />
            <span class="key">{address}</span>
          </span>
          <span class="bad small">lost</span>
        </span>
      </td>
      <td class="number" colSpan={2}>
        {onEnd && (
          <ActionButton
            class="quiet"
            label={`Dismiss ${address}`}
            subject={`the node ${address}`}
            done="dismissed"
            work={dismiss}
            onEnd={onEnd}
          >
            Dismiss
          </ActionButton>
        )}
      </td>
    </tr>
  );
}

export function Nodes({ status, onChange }: Snapshot & { onChange(): void }): JSX.Element {
  const { nodes, lost } = status;
  const troubleFirst = nodes.toSorted((a, b) => Number(faultOf(a) === '') - Number(faultOf(b) === ''));
  return (
    <Card title="Nodes">
      <List<NodeState | LostNode>
        noun="node"
        items={[...lost, ...troubleFirst]}
        idOf={({ id }) => id}
        textOf={(node) =>
          `${node.address} ${'shards' in node ? `${node.leader ? 'leader' : ''} ${faultOf(node)}` : 'lost'}`
        }
        frame={(rows) => (
          <table>
            <thead>
              <tr>
                <th>Address</th>
                <th class="number">Shards</th>
                <th class="number">Clients</th>
              </tr>
            </thead>
            <tbody>{rows}</tbody>
          </table>
        )}
      >
        {(node, gone) => {
          if (gone)
            return (
              <tr class="gone">
                <td colSpan={3}>
                  <span class="key">{node.address}</span> is no longer listed
                </td>
              </tr>
            );
          return 'shards' in node ? (
            <NodeRow node={node} />
          ) : (
            <LostRow node={node} onEnd={isAdmin(status) ? onChange : undefined} />
          );
        }}
      </List>
    </Card>
  );
}
