// Who has a key's tokens, and who waits for them.
import type { ComponentChildren, JSX } from 'preact';
import type { InspectKeyResponse, KeyLine } from '../../../proto/gen/weir/v1/admin.js';
import { amount, counted, span, visible } from './format.js';
import { KeyText } from './key-text.js';
import { List } from './list.js';

function tableOf(label: string, headings: ComponentChildren): (rows: ComponentChildren) => JSX.Element {
  return (rows) => (
    <table aria-label={label}>
      <thead>
        <tr>{headings}</tr>
      </thead>
      <tbody>{rows}</tbody>
    </table>
  );
}

export function Leases({ leases }: InspectKeyResponse): JSX.Element {
  const headings = (
    <>
      <th>Leased to client</th>
      <th class="number">Asks for</th>
      <th class="number">Holds</th>
      <th class="number wide-only">Renewed</th>
    </>
  );
  return (
    <div>
      <List
        items={leases.toSorted((a, b) => a.client.localeCompare(b.client)).map((lease, place) => ({ ...lease, place }))}
        noun="client"
        idOf={({ client, place }) => `${place} ${client}`}
        keyOf={({ client }) => ({ rule: '', key: client })}
        empty="No client holds a lease on this key."
        frame={tableOf('Leases', headings)}
        still={false}
      >
        {({ client, demand, held, ageMs }) => (
          <tr>
            <td>
              <KeyText text={client} />
            </td>
            <td class="number">{amount(demand)}/s</td>
            <td class="number">{amount(held)}</td>
            <td class="number muted wide-only">{span(ageMs)} ago</td>
          </tr>
        )}
      </List>
    </div>
  );
}

export function Shares({ line, permits }: { line: KeyLine; permits: boolean }): JSX.Element {
  const { waiters, queued, tenants, shares } = line;
  const headings = (
    <>
      <th>Tenant</th>
      <th class="number">Asks for</th>
      <th class="number">{permits ? 'Holds' : 'Its share'}</th>
      <th class="number">Waiting</th>
    </>
  );
  const rows = shares
    .map((share, place) => ({ ...share, place }))
    .sort((a, b) => a.priority.localeCompare(b.priority) || a.tenant.localeCompare(b.tenant));
  return (
    <section class="stack tight" aria-label="Shares and queue">
      <p>
        <b>Shared by {counted(tenants, 'tenant')}.</b>{' '}
        {waiters > 0
          ? `Waiting: ${counted(waiters, 'call')}, for ${counted(queued, permits ? 'permit' : 'token')}.`
          : 'No call is waiting.'}
        {tenants > shares.length && <span class="muted"> The {amount(shares.length)} that want most are listed.</span>}
      </p>
      <List
        items={rows}
        noun="tenant"
        idOf={({ place }) => `${place}`}
        keyOf={({ tenant }) => ({ rule: '', key: tenant })}
        textOf={({ priority, plan }) => `${priority} ${plan}`}
        frame={tableOf('Shares', headings)}
        still={false}
      >
        {({ tenant, priority, plan, demand, share = 0, held, waiters }) => (
          <tr>
            <td>
              <KeyText text={tenant} />{' '}
              <span class="muted small">{visible([priority, plan && `plan ${plan}`].filter(Boolean).join(' · '))}</span>
            </td>
            <td class="number">{demand === undefined ? 'more' : `${amount(demand)}/s`}</td>
            <td class="number">{permits ? amount(held) : `${amount(share)}/s`}</td>
            <td class="number">{amount(waiters)}</td>
          </tr>
        )}
      </List>
    </section>
  );
}
