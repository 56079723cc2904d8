import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { RuleId } from '../../../proto/gen/weir/v1/admin.js';
import type { BreakerId, BreakerState } from '../../../proto/gen/weir/v1/limiter.js';
import type { BreakerStats, BreakerTransition } from '../../../proto/gen/weir/v1/stats.js';
import { ActionButton, Incomplete } from './actions.js';
import { change } from './api.js';
import { counted, exact, percent, span, timeOfDay, visible } from './format.js';
import { KeyText, type RuleKey } from './key-text.js';
import { List } from './list.js';
import { Card, Dialog, Meter, type Tone } from './parts.js';
import { mayEdit } from './rights.js';
import type { Snapshot } from './snapshot.js';

const LAST_TRANSITIONS = 4;
const TONES: Record<string, Tone> = { closed: 'good', open: 'bad', 'forced-open': 'bad' };
const CHOICES = [
  ['forced-open', 'Force open', 'forced open', 'Every client refuses every call, until you reset it.'],
  ['forced-closed', 'Force closed', 'forced closed', 'Every call passes, however many fail, until you reset it.'],
  ['closed', 'Reset', 'reset', 'It closes, and opens again by its rule.'],
] as const;

type Row = Pick<BreakerStats, 'breaker' | 'state'> & Partial<BreakerStats & BreakerState>;

function idOf({ breaker }: { breaker?: BreakerId | undefined }): string {
  return JSON.stringify([breaker?.name, breaker?.key]);
}

function keyOf({ breaker }: { breaker?: BreakerId | undefined }): RuleKey {
  return { rule: breaker!.name, key: breaker!.key };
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

function Transition({ atMs, breaker, from, to }: BreakerTransition): JSX.Element {
  return (
    <li class="row top">
      <time class="muted">{timeOfDay(atMs)}</time>
      <span class="clip">
        {visible(breaker!.name)} {breaker!.key && <KeyText text={breaker!.key} />}
      </span>
      <span class="muted number">
        {from} → <span class={TONES[to] ?? 'warn'}>{to}</span>
      </span>
    </li>
  );
}

function History({ transitions, size }: { transitions: readonly BreakerTransition[]; size: number }): JSX.Element {
  return (
    <div>
      <List<BreakerTransition>
        items={transitions}
        noun="transition"
        size={size}
        idOf={(each) => `${idOf(each)}${each.atMs}${each.to}`}
        keyOf={keyOf}
        textOf={({ to }) => to}
        still={false}
        frame={(rows) => (
          <ol class="history small" aria-label="History">
            {rows}
          </ol>
        )}
      >
        {(each) => <Transition {...each} />}
      </List>
    </div>
  );
}

interface ForceProps {
  row: Row;
  transitions: readonly BreakerTransition[];
  onChange(): void;
  onClose(): void;
}

function Force({ row, transitions, onChange, onClose }: ForceProps): JSX.Element {
  const { state: now, openKeys = 0 } = row;
  const breaker = row.breaker!;
  const { name, key } = breaker;
  const subject = `the breaker ${visible(name)}, for ${key === '' ? 'all its keys' : JSON.stringify(visible(key))}`;
  async function set(state: string, done: string): Promise<string> {
    const { stored } = await change('setBreaker', { breaker, state });
    if (!stored) throw new Incomplete('It is in force, but not stored. It is stored when etcd is back.');
    return `Breaker ${visible(name)} was ${done}, for ${key === '' ? 'all its keys' : `${visible(key)} alone`}.`;
  }
  return (
    <Dialog title={<Name name={name} scope={key} />} onClose={onClose}>
      <p class="row top">
        <State state={now} />
        <span>
          {key === '' ? 'Each choice covers all its keys' : 'Each choice covers this key alone'}
          {openKeys > 0 && `, of which ${exact(openKeys)} ${openKeys === 1 ? 'is' : 'are'} open`}.
        </span>
      </p>
      {CHOICES.map(([state, label, done, effect]) => (
        <p key={state} class="row">
          <ActionButton
            class="choice"
            {...{ subject, done }}
            work={() => set(state, done)}
            onEnd={onChange}
            onDone={onClose}
          >
            {label}
          </ActionButton>
          <span class="muted">{effect}</span>
        </p>
      ))}
      {transitions.length > 0 && <History transitions={transitions} size={2 * LAST_TRANSITIONS} />}
    </Dialog>
  );
}

/** Trouble comes first, and a breaker's own row before those of its keys. */
function rowsOf({ breakers, stats }: Pick<Snapshot, 'breakers' | 'stats'>): Map<string, Row> {
  const rows = new Map<string, Row>();
  for (const each of [...stats.breakers, ...breakers]) rows.set(idOf(each), { ...rows.get(idOf(each)), ...each });
  const isWell = ({ state, openKeys, openClients }: Row): number =>
    Number(state === 'closed' && !openKeys && !openClients?.length);
  const isKeyed = ({ breaker }: Row): number => Number(breaker!.key !== '');
  return new Map(
    [...rows].sort(([a, x], [b, y]) => isWell(x) - isWell(y) || isKeyed(x) - isKeyed(y) || (a < b ? -1 : 1)),
  );
}

function Condition({ state, openKeys = 0, openClients = [], ageMs = 0, cause = '' }: Row): JSX.Element {
  const clients = openClients.length > 0 && `open in ${openClients.map(visible).join(', ')}`;
  const note = [state !== 'closed' && span(ageMs), state !== 'closed' && cause, clients].filter(Boolean).join(' · ');
  return (
    <span class="row state">
      {(state !== 'closed' || openKeys === 0) && <State state={state} />}
      {openKeys > 0 && <span class="badge dot bad">{counted(openKeys, 'key')} open</span>}
      {note && (
        <span class="muted small clip" title={note}>
          {note}
        </span>
      )}
    </span>
  );
}

interface BreakersProps extends Pick<Snapshot, 'status' | 'breakers' | 'stats'> {
  onEdit(id: RuleId): void;
  onChange(): void;
}

export function Breakers({ status, breakers, stats, onEdit, onChange }: BreakersProps): JSX.Element {
  const [forcing, force] = useState<BreakerId>();
  const rows = useMemo(() => rowsOf({ breakers, stats }), [breakers, stats]);
  const items = [...rows.values()];
  const calledByKey = new Set(items.filter(({ calls }) => calls).map(({ breaker }) => breaker!.name));
  return (
    <Card title="Breakers">
      <List<Row>
        {...{ items, idOf, keyOf }}
        noun="breaker"
        textOf={({ state }) => state}
        empty="The rules have no breakers."
        frame={(shown) => <ul>{shown}</ul>}
      >
        {(row, gone) => {
          const { breaker, calls = 0, failureRate = 0 } = row;
          const { name, key } = breaker!;
          const idle = key === '' && calledByKey.has(name) ? 'Counted for each key' : 'No recent calls';
          return (
            <li class={gone ? 'breaker gone' : 'breaker'}>
              <span class="clip">
                <Name name={name} scope={key} />
              </span>
              <Condition {...row} />
              <span class="stack rate">
                <span class="muted small">
                  {calls > 0 ? `${percent(failureRate)} of ${counted(calls, 'call')} failed` : idle}
                </span>
                <Meter whole={1} parts={{ bad: failureRate }} />
              </span>
              {mayEdit(status, name) && (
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
              )}
            </li>
          );
        }}
      </List>
      {stats.transitions.length > 0 && (
        <History transitions={stats.transitions.slice(0, LAST_TRANSITIONS)} size={LAST_TRANSITIONS} />
      )}
      {forcing && (
        <Force
          row={rows.get(idOf({ breaker: forcing })) ?? { breaker: forcing, state: 'closed' }}
          transitions={stats.transitions.filter(
            ({ breaker }) => breaker!.name === forcing.name && (forcing.key === '' || breaker!.key === forcing.key),
          )}
          onChange={onChange}
          onClose={() => force(undefined)}
        />
      )}
    </Card>
  );
}
