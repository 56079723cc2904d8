import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { findPage } from '../../../core/text/search.js';
import { visible } from './format.js';
import { loadHistory, refreshMs } from './history.js';
import { usePoll } from './hooks.js';
import { KeysNearby, KeyText, keyLabel, type RuleKey } from './key-text.js';
import { FIRST_PAGE, ListPage, PAGE_SIZE } from './list.js';
import { Card, Meter, Tabs } from './parts.js';
import type { Range } from './range.js';
import { KEYS, type RulesInForce } from './snapshot.js';
import { countBy, type KeyRow, keyFigure, pastTraffic, type Ranking, type Traffic } from './traffic.js';

const LISTS = { 'Most refused': 'refused', Busiest: 'calls', Shadow: 'shadowed' } as const;
type ListName = keyof typeof LISTS;
const NOTHING: Record<Ranking, string> = {
  refused: 'No key was refused',
  calls: 'No calls',
  shadowed: 'No shadow rule would have refused a key',
};
const MOST_NAMED = 3;

interface KeysProps {
  traffic: Traffic;
  onInspect(id: RuleKey): void;
}

function idOf({ rule, key }: RuleKey): string {
  return JSON.stringify([rule, key]);
}

/** The first keys of one rule, within a sentence. */
export function TopKeys({ traffic, rule, by, onInspect }: KeysProps & { rule: string; by: Ranking }): JSX.Element {
  const rows = traffic.keys[by].filter((each) => each.rule === rule);
  const named = rows.slice(0, MOST_NAMED);
  return (
    <KeysNearby.Provider value={named.map(keyLabel)}>
      {named.map((row, i) => (
        <span key={row.key}>
          {i > 0 && ', '}
          <button type="button" class="link" onClick={() => onInspect({ rule, key: row.key })}>
            <KeyText text={row.key} rule={rule} />
          </button>
          &nbsp;{keyFigure(traffic, row, by)}
        </span>
      ))}
      {rows.length > named.length && <span class="muted"> and others</span>}
    </KeysNearby.Provider>
  );
}

/** The list's rows. In a range, a search also asks the node for those beyond the heaviest. */
function useRows(traffic: Traffic, range: Range | undefined, by: Ranking, search: string): readonly KeyRow[] {
  const rows = traffic.keys[by];
  const wanted = range && search.trim() !== '' && rows.length >= KEYS ? range : undefined;
  const load = async (): Promise<Traffic | undefined> =>
    wanted && pastTraffic(await loadHistory(wanted, { search: search.trim(), points: 1, rules: 1, events: 1 }));
  const { value } = usePoll(load, JSON.stringify([wanted, search]), wanted && refreshMs(wanted));
  const listed = new Set(rows.map(idOf));
  return wanted && value ? [...rows, ...value.keys[by].filter((row) => !listed.has(idOf(row)))] : rows;
}

export function Keys({
  traffic,
  range,
  rules,
  onInspect,
}: KeysProps & { range: Range | undefined; rules: RulesInForce }): JSX.Element {
  const [picked, pick] = useState<ListName>();
  const [asked, ask] = useState(FIRST_PAGE);
  const [refuses, shadows] = [
    traffic.total.refused.some(Boolean),
    traffic.rules.some((each) => each.shadowed.some(Boolean)),
  ];
  const list = picked ?? (refuses && traffic.keys.refused.length > 0 ? 'Most refused' : 'Busiest');
  const lists = (Object.keys(LISTS) as ListName[]).filter((name) => name !== 'Shadow' || shadows || name === list);
  const by = LISTS[list];
  const rows = useRows(traffic, range, by, asked.search);
  const { page, total, offset } = findPage(rows, (row) => `${row.rule} ${keyLabel(row)}`, {
    ...asked,
    size: PAGE_SIZE,
  });
  const most = Math.max(...rows.map((row) => countBy(row, by)));
  const names = [
    ...new Set([...Object.keys(rules.document.limits ?? {}), ...traffic.rules.map(({ rule }) => rule)]),
  ].sort();
  function onPick(name: ListName): void {
    pick(name);
    ask({ ...asked, offset: 0 });
  }
  return (
    <Card title="Keys" aside={<Tabs options={lists} value={list} onPick={onPick} />}>
      <ListPage<KeyRow>
        key={list}
        noun="key"
        items={page}
        total={total}
        query={{ ...asked, offset }}
        onQuery={(query) => {
          pick(list);
          ask(query);
        }}
        idOf={idOf}
        keyOf={(row) => row}
        empty={`${NOTHING[by]} in ${traffic.live ? 'the last ten seconds' : 'this range'}.`}
        frame={(items) => <ol>{items}</ol>}
      >
        {(row, gone) => {
          const { rule, key, allowed, refused, shadowed } = row;
          return (
            <li class={gone ? 'gone' : undefined}>
              <button type="button" class="pick" onClick={() => onInspect({ rule, key })}>
                <span class="row top">
                  <span class="clip">
                    <KeyText text={key} rule={rule} />
                  </span>
                  <span class="muted small clip rule">{visible(rule)}</span>
                  <span class="number">{gone ? '–' : keyFigure(traffic, row, by)}</span>
                </span>
                <Meter
                  whole={most}
                  parts={by === 'calls' ? { allowed: allowed - shadowed, shadowed, refused } : { [by]: row[by] }}
                />
              </button>
            </li>
          );
        }}
      </ListPage>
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
