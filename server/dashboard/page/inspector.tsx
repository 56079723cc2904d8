import type { JSX } from 'preact';
import type { InspectKeyResponse } from '../../../proto/gen/weir/v1/admin.js';
import { call } from './api.js';
import { amount, span, visible } from './format.js';
import { usePoll } from './hooks.js';
import type { RuleKey } from './key-text.js';
import { Dialog, Figure, KeyText, Meter, Notice } from './parts.js';

export type { RuleKey };

function Leases({ leases, owner, ownerSilent }: InspectKeyResponse): JSX.Element {
  if (ownerSilent) return <p class="empty">The key's owner, {owner}, did not answer, so its leases are unknown.</p>;
  if (leases.length === 0) return <p class="empty">No client holds a lease on this key.</p>;
  return (
    <table aria-label="Leases">
      <thead>
        <tr>
          <th>Leased to client</th>
          <th class="number">Asks for</th>
          <th class="number">Holds</th>
          <th class="number wide-only">Renewed</th>
        </tr>
      </thead>
      <tbody>
        {leases
          .toSorted((a, b) => a.client.localeCompare(b.client))
          .map(({ client, demand, held, ageMs }) => (
            <tr key={client}>
              <td>
                <KeyText text={client} />
              </td>
              <td class="number">{amount(demand)}/s</td>
              <td class="number">{amount(held)}</td>
              <td class="number muted wide-only">{span(ageMs)} ago</td>
            </tr>
          ))}
      </tbody>
    </table>
  );
}

function Level(level: InspectKeyResponse): JSX.Element {
  const { algorithm, limit, perMs, capacity, remaining = 0, resetMs, overridden, degraded, owner } = level;
  const { used, period, plan, varies, bannedMs, pausedMs } = level;
  return (
    <>
      {degraded && (
        <Notice tone="warn" title="Degraded.">
          This level was read without the store.
        </Notice>
      )}
      {bannedMs > 0 && (
        <Notice tone="warn" title="Banned.">
          {span(bannedMs)} left.
        </Notice>
      )}
      {pausedMs > 0 && (
        <Notice tone="warn" title="Paused.">
          {span(pausedMs)} left.
        </Notice>
      )}
      <dl class="figures">
        <Figure
          label="Remaining"
          value={amount(remaining)}
          note={`of ${amount(capacity)}`}
          tone={remaining < 1 ? 'refused' : 'allowed'}
        />
        <Figure
          label={overridden ? 'Override' : 'Limit'}
          value={amount(limit)}
          note={algorithm === 'concurrency' ? 'at once' : `per ${period || span(perMs)}`}
        />
        {used !== undefined && <Figure label="Used" value={amount(used)} />}
        <Figure label="Full again" value={resetMs > 0 ? span(resetMs) : 'now'} />
      </dl>
      <Meter whole={capacity} parts={{ allowed: remaining }} />
      <Leases {...level} />
      <p class="muted small">
        {[algorithm, plan && `plan ${plan}`, varies && 'a call may bring another limit'].filter(Boolean).join(' · ')} ·
        owner {owner} · leased tokens count as used
      </p>
    </>
  );
}

export function Inspector({ id, onClose }: { id: RuleKey; onClose(): void }): JSX.Element {
  const { value, error } = usePoll(() => call('inspectKey', id), id);
  const title = (
    <>
      <span class="muted">{visible(id.rule)} /</span> <KeyText text={id.key} />
    </>
  );
  return (
    <Dialog title={title} onClose={onClose}>
      {error && (
        <Notice tone="bad" title="Cannot read this key:">
          {error.message}
        </Notice>
      )}
      {value && <Level {...value} />}
    </Dialog>
  );
}
