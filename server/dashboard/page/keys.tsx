import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { amount, visible } from './format.js';
import type { RuleKey } from './inspector.js';
import { Card, KeyText, Meter, Tabs } from './parts.js';
import type { Snapshot } from './snapshot.js';

const LISTS = ['Busiest', 'Most refused'] as const;

function idOf({ rule, key }: RuleKey): string {
  return JSON.stringify([rule, key]);
}

export function Keys({ stats, rules, onInspect }: Snapshot & { onInspect(id: RuleKey): void }): JSX.Element {
  const [list, setList] = useState<(typeof LISTS)[number]>('Busiest');
  const busiest = list === 'Busiest';
  const rows = useRef<HTMLOListElement>(null);
  const order = useRef<string[]>([]);
  const keys = [...(busiest ? stats.busiestKeys : stats.mostRefusedKeys)];
  // Rows keep their places while someone is choosing one.
  if (rows.current?.matches(':hover, :has(:focus-visible)')) {
    const place = (each: RuleKey): number => [...order.current, idOf(each)].indexOf(idOf(each));
    keys.sort((a, b) => place(a) - place(b));
  }
  order.current = keys.map(idOf);
  const most = Math.max(...keys.map((each) => each.allowedPerSecond + each.refusedPerSecond));
  const names = [
    ...new Set([...Object.keys(rules.document.limits ?? {}), ...stats.rules.map(({ rule }) => rule)]),
  ].sort();
  return (
    <Card title="Keys" aside={<Tabs options={LISTS} value={list} onPick={setList} />}>
      {keys.length === 0 && <p class="empty">No {busiest ? 'calls' : 'refusals'} in the last ten seconds.</p>}
      <ol ref={rows}>
        {keys.map(({ rule, key, allowedPerSecond: allowed, refusedPerSecond: refused }) => (
          <li key={idOf({ rule, key })}>
            <button type="button" class="pick" onClick={() => onInspect({ rule, key })}>
              <span class="row top">
                <span class="clip">
                  <KeyText text={key} />
                </span>
                <span class="muted small clip rule">{visible(rule)}</span>
                <span class="number">{amount(busiest ? allowed + refused : refused)}/s</span>
              </span>
              <Meter whole={most} parts={{ allowed, refused }} />
            </button>
          </li>
        ))}
      </ol>
      {names.length > 0 && (
        <form
          class="row look-up"
          onSubmit={(event) => {
            event.preventDefault();
            const fields = new FormData(event.currentTarget);
            onInspect({ rule: String(fields.get('rule')), key: String(fields.get('key')) });
          }}
        >
          <select name="rule" aria-label="Rule">
            {names.map((name) => (
              <option key={name} value={name}>
                {name}
              </option>
            ))}
          </select>
          <input
            name="key"
            class="grow"
            aria-label="Key"
            placeholder="Any key"
            autocomplete="off"
            autocapitalize="off"
          />
          <button type="submit">Inspect</button>
        </form>
      )}
    </Card>
  );
}
