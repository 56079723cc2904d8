// The one way to show many things: searched, paged, and still while someone is choosing a row.
import { type ComponentChildren, Fragment, type JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { findPage } from '../../../core/text/search.js';
import { counted, exact } from './format.js';
import { KeysNearby, keyLabel, type RuleKey } from './key-text.js';

export const PAGE_SIZE = 8;

export interface Query {
  readonly search: string;
  readonly offset: number;
}

export const FIRST_PAGE: Query = { search: '', offset: 0 };

interface Look<T> {
  /** In the singular, such as "ban". */
  noun: string;
  idOf(item: T): string;
  /** Lets each `KeyText` in the rows shorten its key, and keep what tells it from the others. */
  keyOf?(item: T): RuleKey;
  size?: number;
  /** False for rows that have nothing to choose, and so need not keep their places. */
  still?: boolean;
  /** Shown when there is nothing to search. */
  empty?: ComponentChildren;
  /** Holds the rows. By default a `ul`. */
  frame?(rows: ComponentChildren): JSX.Element;
  /** `gone` marks an item that has left the list, and whose row stays until the pointer or the focus leaves. */
  children(item: T, gone: boolean): JSX.Element;
}

interface PageProps<T> extends Look<T> {
  /** The page that answers `query`, of `total` matches. */
  items: readonly T[];
  total: number;
  query: Query;
  /** What is being asked for, if its answer has not come yet. */
  asked?: Query;
  onQuery(query: Query): void;
}

/** A list whose searching and paging is done elsewhere, as by the node. */
export function ListPage<T>(props: PageProps<T>): JSX.Element {
  const { items, total, query, asked = query, onQuery, noun, idOf, keyOf, size = PAGE_SIZE, empty, children } = props;
  const { still = true, frame = (rows) => <ul class="events">{rows}</ul> } = props;
  const area = useRef<HTMLDivElement>(null);
  const last = useRef({ query, rows: items });
  const now = new Map(items.map((item) => [idOf(item), item]));
  const samePage = last.current.query.search === query.search && last.current.query.offset === query.offset;
  const held = still && samePage && area.current?.matches(':hover, :has(:focus-visible)') ? last.current.rows : [];
  const places = new Map([...held.map((item) => [idOf(item), item] as const), ...now]);
  const rows = [...places.values()].slice(0, size);
  last.current = { query, rows };

  const find = `Find ${/^[aeiou]/.test(noun) ? 'an' : 'a'} ${noun}`;
  const turn = (label: string, offset: number): JSX.Element => {
    const off = offset <= -size || offset >= total;
    return (
      <button
        type="button"
        class="quiet"
        aria-label={`${label} ${noun}s`}
        aria-disabled={off}
        onClick={() => off || onQuery({ ...asked, offset: Math.max(0, offset) })}
      >
        {label}
      </button>
    );
  };
  return (
    <>
      {(total > size || asked.search !== '' || query.search !== '' || query.offset > 0) && (
        <div class="row finder">
          <input
            type="search"
            class="grow"
            aria-label={find}
            placeholder={find}
            autocapitalize="off"
            maxLength={1000}
            value={asked.search}
            onInput={(event) => onQuery({ search: event.currentTarget.value, offset: 0 })}
          />
          <span class="muted small number">
            {total > size
              ? `${exact(query.offset + 1)}–${exact(query.offset + items.length)} of ${exact(total)}`
              : counted(total, noun)}
          </span>
          {total > size && turn('Previous', asked.offset - size)}
          {total > size && turn('Next', asked.offset + size)}
        </div>
      )}
      {rows.length === 0 && <p class="empty">{query.search === '' ? empty : `No ${noun} matches.`}</p>}
      <div ref={area} class="rows" hidden={rows.length === 0}>
        <KeysNearby.Provider value={keyOf ? rows.map((item) => keyLabel(keyOf(item))) : undefined}>
          {frame(rows.map((item) => <Fragment key={idOf(item)}>{children(item, !now.has(idOf(item)))}</Fragment>))}
        </KeysNearby.Provider>
      </div>
    </>
  );
}

/** A list that is all here. It is searched by `textOf`, and by the rule and the key if it has `keyOf`. */
export function List<T>({
  items,
  textOf,
  ...look
}: Look<T> & { items: readonly T[]; textOf?(item: T): string }): JSX.Element {
  const [{ search, offset: wanted }, setQuery] = useState(FIRST_PAGE);
  const { size = PAGE_SIZE, keyOf } = look;
  const words = (item: T): string => {
    const id = keyOf?.(item);
    return `${textOf?.(item) ?? ''} ${id ? `${id.rule} ${keyLabel(id)}` : ''}`;
  };
  const { page, total, offset } = findPage(items, words, { search, offset: wanted, size });
  return <ListPage {...look} items={page} total={total} query={{ search, offset }} onQuery={setQuery} />;
}
