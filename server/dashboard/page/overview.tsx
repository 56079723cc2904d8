import type { JSX } from 'preact';
import { amount, percent } from './format.js';
import { Figure, Notice } from './parts.js';
import { recent, type Snapshot } from './snapshot.js';

const DEGRADED_SECONDS = 5;

export function Banner({ status, stats }: Snapshot): JSX.Element | null {
  const problems = [...status.problems];
  if (stats.total?.degraded.slice(-DEGRADED_SECONDS).some(Boolean)) {
    problems.push('Some decisions of the last seconds were made without the store.');
  }
  if (stats.silentNodes.length > 0) problems.push(`The charts lack the traffic of ${stats.silentNodes.join(', ')}.`);
  if (problems.length === 0) return null;
  return (
    <Notice tone="warn" title="Degraded.">
      {problems.map((problem) => (
        <span key={problem} class="item">
          {problem}
        </span>
      ))}
    </Notice>
  );
}

export function Totals({ status, stats, breakers }: Snapshot): JSX.Element {
  const [allowed, refused] = [recent(stats.total?.allowed), recent(stats.total?.refused)];
  const open = breakers.filter(({ state }) => state.endsWith('open')).length;
  return (
    <section class="card" aria-label="Totals">
      <dl class="figures">
        <Figure label="Allowed" value={amount(allowed)} note="/s" tone="allowed" />
        <Figure
          label="Refused"
          value={amount(refused)}
          note={refused > 0 ? `/s · ${percent(refused, allowed + refused)}` : '/s'}
          tone={refused > 0 ? 'refused' : undefined}
        />
        <Figure
          label="Open breakers"
          value={amount(open)}
          note={`of ${amount(breakers.length)}`}
          tone={open > 0 ? 'bad' : undefined}
        />
        <Figure label="Clients" value={amount(status.clients)} note="connected" />
      </dl>
    </section>
  );
}
