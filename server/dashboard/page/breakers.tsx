import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import type { BreakerId } from '../../../proto/gen/weir/v1/limiter.js';
import type { BreakerStats, BreakerTransition } from '../../../proto/gen/weir/v1/stats.js';
import { CHANGE_TIMEOUT_MS, call } from './api.js';
import { counted, percent, span, timeOfDay, visible } from './format.js';
import { useAction } from './hooks.js';
import { Card, Dialog, KeyText, Meter, Notice, type Tone } from './parts.js';
import type { Snapshot } from './snapshot.js';

const MOST_ROWS = 12;
const LAST_TRANSITIONS = 4;
const TONES: Record<string, Tone> = { closed: 'good', open: 'bad', 'forced-open': 'bad' };
const CHOICES = [
  ['forced-open', 'Force open', 'Every client refuses every call, until you reset it.'],
  ['forced-closed', 'Force closed', 'Every call passes, however many fail, until you reset it.'],
  ['closed', 'Reset', 'It closes, and opens again by its rule.'],
] as const;

function idOf({ breaker }: { breaker?: BreakerId | undefined }): string {
  return JSON.stringify([breaker?.name, breaker?.key]);
}

function Name({ name, scope }: { name: string; scope: string }): JSX.Element {
  return (
    <>
      <b>{visible(name)}</b> {scope !== '' && <KeyText text={scope} />}
    </>
  );
}

function State({ state }: { state: string }): JSX.Element {
  return <span class={`badge dot ${TONES[state] ?? 'warn'}`}>{state}</span>;
}

function History({ transitions }: { transitions: readonly BreakerTransition[] }): JSX.Element {
  return (
    <ol class="history small" aria-label="History">
      {transitions.map((each) => (
        <li key={`${idOf(each)}${each.atMs}${each.to}`} class="row">
          <time class="muted">{timeOfDay(each.atMs)}</time>
          <span class="clip">
            {visible(each.breaker!.name)} {each.breaker!.key && <KeyText text={each.breaker!.key} />}
          </span>
          <span class="muted number">
            {each.from} → <span class={TONES[each.to] ?? 'warn'}>{each.to}</span>
          </span>
        </li>
      ))}
    </ol>
  );
}

interface ForceProps {
  breaker: BreakerId;
  transitions: readonly BreakerTransition[];
  onChange(): void;
  onClose(): void;
}

function Force({ breaker, transitions, onChange, onClose }: ForceProps): JSX.Element {
  const { error, run } = useAction();
  const [unstored, setUnstored] = useState(false);
  async function set(state: string): Promise<void> {
    const { stored } = await call('setBreaker', { breaker, state }, CHANGE_TIMEOUT_MS);
    onChange();
    if (stored) onClose();
    else setUnstored(true);
  }
  return (
    <Dialog title={<Name name={breaker.name} scope={breaker.key} />} onClose={onClose}>
      {CHOICES.map(([state, label, effect]) => (
        <p key={state} class="row">
          <button type="button" class="choice" onClick={() => run(() => set(state))}>
            {label}
          </button>
          <span class="muted">{effect}</span>
        </p>
      ))}
      {error && (
        <Notice tone="bad" title="That failed:">
          {error.message}
        </Notice>
      )}
      {unstored && (
        <Notice tone="warn" title="In force, but not stored.">
          It is stored when etcd is back.
        </Notice>
      )}
      {transitions.length > 0 && <History transitions={transitions} />}
    </Dialog>
  );
}

export function Breakers({
  breakers,
  stats,
  onEdit,
  onChange,
}: Snapshot & { onEdit(id: RuleId): void; onChange(): void }): JSX.Element {
  const [forcing, force] = useState<BreakerId>();
  const [all, setAll] = useState(false);
  const states = new Map(breakers.map((each) => [idOf(each), each]));
  const rates = new Map(stats.breakers.map((each) => [idOf(each), each]));
  const rows = [...new Map<string, Pick<BreakerStats, 'breaker' | 'state'>>([...rates, ...states])].sort(
    ([a, one], [b, other]) => Number(one.state === 'closed') - Number(other.state === 'closed') || a.localeCompare(b),
  );
  const aside = rows.length > MOST_ROWS && (
    <button type="button" class="quiet" onClick={() => setAll(!all)}>
      {all ? 'Show fewer' : `Show all ${rows.length}`}
    </button>
  );
  return (
    <Card title="Breakers" aside={aside}>
      {rows.length === 0 && <p class="empty">The rules have no breakers.</p>}
      <ul>
        {(all ? rows : rows.slice(0, MOST_ROWS)).map(([id, { breaker, state }]) => {
          const { name, key } = breaker!;
          const { calls = 0, failureRate = 0 } = rates.get(id) ?? {};
          const { ageMs = 0, cause = '' } = states.get(id) ?? {};
          return (
            <li key={id} class="breaker">
              <span class="clip">
                <Name name={name} scope={key} />
              </span>
              <span class="row state">
                <State state={state} />
                {state !== 'closed' && (
                  <span class="muted small clip">{[span(ageMs), cause].filter(Boolean).join(' · ')}</span>
                )}
              </span>
              <span class="stack rate">
                <span class="muted small">
                  {calls > 0 ? `${percent(failureRate)} of ${counted(calls, 'call')} failed` : 'No recent calls'}
                </span>
                <Meter whole={1} parts={{ bad: failureRate }} />
              </span>
              <span class="number">
                <button
                  type="button"
                  class="quiet"
                  aria-label={`Force breaker ${name} ${key}`}
                  onClick={() => force(breaker)}
                >
                  Force
                </button>
                <button
                  type="button"
                  class="quiet"
                  aria-label={`Edit breaker ${name}`}
                  onClick={() => onEdit({ section: 'breakers', name })}
                >
                  Edit
                </button>
              </span>
            </li>
          );
        })}
      </ul>
      {stats.transitions.length > 0 && <History transitions={stats.transitions.slice(0, LAST_TRANSITIONS)} />}
      {forcing && (
        <Force
          breaker={forcing}
          transitions={stats.transitions.filter((each) => idOf(each) === idOf({ breaker: forcing }))}
          onChange={onChange}
          onClose={() => force(undefined)}
        />
      )}
    </Card>
  );
}
