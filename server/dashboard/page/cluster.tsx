import type { JSX } from 'preact';
import type { NodeState, RuleId } from '../../../proto/gen/weir/v1/admin.js';
import { CHANGE_TIMEOUT_MS, call } from './api.js';
import { amount, timeOfDay, visible } from './format.js';
import { useAction } from './hooks.js';
import { Card, Notice } from './parts.js';
import type { Snapshot } from './snapshot.js';

const LAST_CHANGES = 4;

function faultOf({ silent, redis, etcd, rulesFault, problems }: NodeState): string {
  if (silent) return 'no answer';
  if (problems.length > 0) return [...new Set(problems.map(({ kind }) => kind))].join(', ');
  return [redis === 'down' && 'no Redis', etcd === 'down' && 'no etcd', rulesFault && 'bad rules file']
    .filter(Boolean)
    .join(', ');
}

export function Nodes({ status: { nodes, lost }, onChange }: Snapshot & { onChange(): void }): JSX.Element {
  const { error, run } = useAction();
  const dismiss = (node: string): Promise<void> => call('dismissNode', { node }, CHANGE_TIMEOUT_MS).then(onChange);
  return (
    <Card title="Nodes">
      <table>
        <thead>
          <tr>
            <th>Address</th>
            <th class="number">Shards</th>
            <th class="number">Clients</th>
          </tr>
        </thead>
        <tbody>
          {nodes.map((node) => (
            <tr key={node.id}>
              <td>
                <span class="row wrap">
                  <span>
                    <span class={faultOf(node) ? 'dot warn' : 'dot good'} />
                    <span class="key">{node.address}</span>
                  </span>
                  {node.leader && <span class="badge muted">leader</span>}
                  {faultOf(node) && <span class="warn small">{faultOf(node)}</span>}
                </span>
              </td>
              <td class="number">{amount(node.shards)}</td>
              <td class="number">{node.silent ? '?' : amount(node.clients)}</td>
            </tr>
          ))}
          {lost.map(({ id, address }) => (
            <tr key={id}>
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
                <button
                  type="button"
                  class="quiet"
                  aria-label={`Dismiss ${address}`}
                  onClick={() => run(() => dismiss(id))}
                >
                  Dismiss
                </button>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      {error && (
        <Notice tone="bad" title="That failed:">
          {error.message}
        </Notice>
      )}
    </Card>
  );
}

/** The rules' history, and the way to those rules that have no card of their own. */
export function Changes({ rules, onEdit }: Snapshot & { onEdit(id: RuleId): void }): JSX.Element {
  const { policies = {}, system } = rules.document;
  const others = Object.keys(policies).map((name) => ({ section: 'policies', name }));
  if (system) others.push({ section: 'system', name: '' });
  return (
    <Card title="Rules" aside={<span class="muted small">version {rules.version}</span>}>
      <ol class="events small">
        {rules.history.slice(0, LAST_CHANGES).map(({ version, at, who, what }) => (
          <li key={version} class="row top">
            <time class="muted">
              {Date.now() - at < 86_400_000 ? timeOfDay(at) : new Date(at).toLocaleDateString()}
            </time>
            <span class="grow">
              {visible(what)} <span class="muted">· {visible(who)}</span>
            </span>
          </li>
        ))}
        {others.map((id) => (
          <li key={`${id.section}.${id.name}`} class="row">
            <span class="grow clip">{id.name ? `Policy ${visible(id.name)}` : 'System'}</span>
            <button type="button" class="quiet" aria-label={`Edit ${id.section} ${id.name}`} onClick={() => onEdit(id)}>
              Edit
            </button>
          </li>
        ))}
      </ol>
    </Card>
  );
}
