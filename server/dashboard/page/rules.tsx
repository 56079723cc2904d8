// Every rule, and every version that is kept.
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { RuleId, RulesVersion } from '../../../proto/gen/weir/v1/admin.js';
import { pathOf, specOf } from './editor.js';
import { timeOfDay, visible } from './format.js';
import { List } from './list.js';
import { Card, Dialog, Tabs } from './parts.js';
import { isAdmin, mayEdit, mayEditSome } from './rights.js';
import type { RulesInForce, Snapshot } from './snapshot.js';
import { Version } from './versions.js';

const VIEWS = ['Versions', 'All'] as const;
const KINDS = { limits: 'Limit', breakers: 'Breaker', policies: 'Policy', system: 'System' };
const ROWS = 5;
const DAY_MS = 86_400_000;

function idsOf({ document }: RulesInForce): RuleId[] {
  const named = (['limits', 'breakers', 'policies'] as const).flatMap((section) =>
    Object.keys(document[section] ?? {})
      .sort()
      .map((name) => ({ section, name })),
  );
  return document.system ? [...named, { section: 'system', name: '' }] : named;
}

interface RulesProps extends Pick<Snapshot, 'status' | 'rules'> {
  onEdit(id: RuleId): void;
  onChange(): void;
}

/** Asks for the kind and the name. The editor takes the rest. */
function AddRule({ status, rules, onEdit, onClose }: Omit<RulesProps, 'onChange'> & { onClose(): void }): JSX.Element {
  const [section, setSection] = useState('limits');
  const [name, setName] = useState('');
  const [fault, setFault] = useState('');
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => field.current!.focus(), []);
  const kinds = Object.entries(KINDS).filter(
    ([kind]) => kind !== 'system' || (isAdmin(status) && !rules.document.system),
  );
  function submit(event: Event): void {
    event.preventDefault();
    const id = { section, name: section === 'system' ? '' : field.current!.value.trim() };
    if (specOf(rules, id) !== undefined) setFault(`${pathOf(id)} exists already.`);
    else if (!mayEdit(status, id.name)) setFault(`Your token may edit only ${status.token!.edit.join(', ')}.`);
    else {
      onClose();
      onEdit(id);
    }
  }
  return (
    <Dialog title="Add a rule" onClose={onClose}>
      <form class="row" onSubmit={submit}>
        <select aria-label="Kind" value={section} onChange={(event) => setSection(event.currentTarget.value)}>
          {kinds.map(([kind, label]) => (
            <option key={kind} value={kind}>
              {label}
            </option>
          ))}
        </select>
        <input
          ref={field}
          class="grow"
          aria-label="Name"
          placeholder={status.token?.edit[0] ?? 'Name'}
          required
          pattern=".*\S.*"
          disabled={section === 'system'}
          autocomplete="off"
          autocapitalize="off"
          value={name}
          onInput={(event) => setName(event.currentTarget.value)}
        />
        <button type="submit" class="primary">
          Continue
        </button>
      </form>
      {fault && (
        <p class="bad" role="alert">
          {fault}
        </p>
      )}
    </Dialog>
  );
}

export function Rules({ status, rules, onEdit, onChange }: RulesProps): JSX.Element {
  const [view, setView] = useState<(typeof VIEWS)[number]>('Versions');
  const [adding, setAdding] = useState(false);
  const [chosen, choose] = useState<RulesVersion>();
  const aside = (
    <>
      <Tabs options={VIEWS} value={view} onPick={setView} />
      {mayEditSome(status) && (
        <button type="button" class="quiet" aria-label="Add a rule" onClick={() => setAdding(true)}>
          Add
        </button>
      )}
    </>
  );
  return (
    <Card title="Rules" aside={aside}>
      {view === 'Versions' && (
        <List
          items={rules.history}
          noun="version"
          size={ROWS}
          idOf={({ version }) => `${version}`}
          textOf={({ version, who, what }) => `v${version} ${who} ${what}`}
        >
          {(each) => (
            <li class="row top small">
              <time class="muted">
                {Date.now() - each.at < DAY_MS ? timeOfDay(each.at) : new Date(each.at).toLocaleDateString()}
              </time>
              <span class="grow">
                {visible(each.what)} {each.who && <span class="muted">· {visible(each.who)}</span>}
              </span>
              <button
                type="button"
                class="quiet"
                aria-label={`See version ${each.version}`}
                onClick={() => choose(each)}
              >
                v{each.version}
              </button>
            </li>
          )}
        </List>
      )}
      {view === 'All' && (
        <List
          items={idsOf(rules)}
          noun="rule"
          size={ROWS}
          idOf={pathOf}
          textOf={pathOf}
          empty="There are no rules yet."
        >
          {(id, gone) => (
            <li class={gone ? 'row top gone' : 'row top'}>
              <span class="grow">
                {visible(id.name)} <span class="muted small">{KINDS[id.section as keyof typeof KINDS]}</span>
              </span>
              {mayEdit(status, id.name) && !gone && (
                <button
                  type="button"
                  class="quiet"
                  aria-label={`Edit ${id.section} ${id.name}`}
                  onClick={() => onEdit(id)}
                >
                  Edit
                </button>
              )}
            </li>
          )}
        </List>
      )}
      {adding && <AddRule {...{ status, rules, onEdit }} onClose={() => setAdding(false)} />}
      {chosen && <Version {...{ chosen, status, rules, onChange }} onClose={() => choose(undefined)} />}
    </Card>
  );
}
