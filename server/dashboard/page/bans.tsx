import type { JSX } from 'preact';
import { CHANGE_TIMEOUT_MS, call } from './api.js';
import { amount, span, visible } from './format.js';
import { useAction } from './hooks.js';
import { Card, KeyText, Notice } from './parts.js';
import type { Snapshot } from './snapshot.js';

const MOST_ROWS = 8;

export function Bans({ bans, onChange }: Snapshot & { onChange(): void }): JSX.Element | null {
  const { error, run } = useAction();
  if (bans.length === 0) return null;
  const lift = (rule: string, key: string): Promise<void> =>
    call('liftBan', { rule, key }, CHANGE_TIMEOUT_MS).then(onChange);
  return (
    <Card
      title={bans.some(({ paused }) => paused) ? 'Bans and pauses' : 'Bans'}
      aside={<span class="muted small">{amount(bans.length)} in force</span>}
    >
      <ul class="events">
        {bans.slice(0, MOST_ROWS).map(({ rule, key, leftMs, paused }) => (
          <li key={JSON.stringify([rule, key, paused])} class="row top">
            <span class="clip">
              <KeyText text={key} />
            </span>
            <span class="muted small clip rule">{visible(rule)}</span>
            {paused && <span class="muted small">paused</span>}
            <span class="number">{span(leftMs)}</span>
            <button
              type="button"
              class="quiet"
              aria-label={`Lift the ${paused ? 'pause' : 'ban'} on ${key}`}
              onClick={() => run(() => lift(rule, key))}
            >
              Lift
            </button>
          </li>
        ))}
      </ul>
      {bans.length > MOST_ROWS && <p class="muted small">The command weir bans lists them all.</p>}
      {error && (
        <Notice tone="bad" title="That failed:">
          {error.message}
        </Notice>
      )}
    </Card>
  );
}
