// What happened and who did it: as a list, and as marks under the charts.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { HistoryEvent } from '../../../proto/gen/weir/v1/history.js';
import { counted, visible } from './format.js';
import { type History, loadHistory, refreshMs } from './history.js';
import { usePoll } from './hooks.js';
import { KeyText, keyLabel } from './key-text.js';
import { FIRST_PAGE, ListPage, PAGE_SIZE, type Query } from './list.js';
import { Card, type Tone } from './parts.js';
import { moment } from './times.js';
import type { Traffic } from './traffic.js';

/** Events that are closer than one of these parts of a chart share a mark. */
const PLACES = 40;
const MOST_IN_TITLE = 5;
const TONES: Record<string, Tone> = {
  open: 'bad',
  'forced-open': 'bad',
  lost: 'bad',
  degraded: 'warn',
  banned: 'refused',
  paused: 'warn',
  closed: 'good',
  recovered: 'good',
};

function summary(event: HistoryEvent): string {
  const { atMs, kind, action, rule, cause, author } = event;
  const words = [moment(atMs), kind, rule, keyLabel(event), action, cause && `(${cause})`, author && `by ${author}`];
  return visible(words.filter(Boolean).join(' '));
}

export function Marks({ traffic, rule }: { traffic: Traffic; rule: string | undefined }): JSX.Element {
  const { sinceMs, stepMs, total, live } = traffic;
  const steps = total.allowed.length;
  const isShown = (each: { rule: string }): boolean => rule === undefined || each.rule === '' || each.rule === rule;
  const stepOf = (atMs: number): number => Math.min(steps - 1, Math.floor((atMs - sinceMs) / stepMs));
  // The live chart moves. Places that are fixed in time keep their marks together.
  const placeOf = (atMs: number): number =>
    Math.floor((stepOf(atMs) + (live ? sinceMs / stepMs : 0)) / Math.ceil(steps / PLACES));
  const places = new Map<number, { atMs: number; count: number }>();
  for (const { atMs, count } of traffic.marks.filter(isShown)) {
    places.set(placeOf(atMs), { atMs, count: count + (places.get(placeOf(atMs))?.count ?? 0) });
  }
  const events = traffic.events.filter(isShown);
  return (
    <div class="marks">
      {[...places].map(([place, { atMs, count }]) => {
        const known = events.filter((each) => placeOf(each.atMs) === place).slice(0, MOST_IN_TITLE);
        const rest = count > known.length ? [`${counted(count, 'event')} around ${moment(atMs)}`] : [];
        const title = [...rest, ...known.map(summary)].join('\n');
        const left = `${(100 * (stepOf(atMs) + 0.5)) / steps}%`;
        return <i key={place} role="img" aria-label={title} title={title} style={{ left }} />;
      })}
    </div>
  );
}

function Row({ event }: { event: HistoryEvent }): JSX.Element {
  const { atMs, kind, action, rule, key, cause, author, version } = event;
  return (
    <li class="event">
      <time class="muted">{moment(atMs)}</time>
      <span>
        <span class="muted">{kind}</span> {rule && <b>{visible(rule)}</b>} {key && <KeyText text={key} rule={rule} />}{' '}
        <span class={TONES[action]}>{action}</span>
      </span>
      <span class="muted">{[visible(cause), version > 0 && `version ${version}`].filter(Boolean).join(' · ')}</span>
      <span class="muted">{author && `by ${visible(author)}`}</span>
    </li>
  );
}

interface Found {
  readonly query: Query;
  readonly events: readonly HistoryEvent[];
  readonly total: number;
}

function isAtHand({ events, eventCount }: History, { search, offset }: Query): boolean {
  return search === '' && Math.min(eventCount, offset + PAGE_SIZE) <= events.length;
}

/** The node searches, and gives its matches in batches. */
async function find({ asked }: History, query: Query): Promise<Found> {
  const request = { search: query.search.trim(), points: 1, rules: 1, keys: 1, events: 500 };
  let batch = await loadHistory(asked, request);
  const { events, eventCount: total } = batch;
  while (events.length < query.offset + PAGE_SIZE && batch.nextPageToken !== '') {
    batch = await loadHistory(asked, { ...request, pageToken: batch.nextPageToken });
    events.push(...batch.events);
  }
  return { query, events, total };
}

export function Events({ history, live }: { history: History; live: boolean }): JSX.Element {
  const [asked, ask] = useState(FIRST_PAGE);
  const atHand = isAtHand(history, asked);
  const load = async (): Promise<Found | undefined> => (atHand ? undefined : find(history, asked));
  const { value: found, error } = usePoll(load, JSON.stringify([asked, atHand]), refreshMs(history.asked));
  const { query, events, total } = (!atHand && found) || {
    query: atHand ? asked : FIRST_PAGE,
    events: history.events,
    total: history.eventCount,
  };
  return (
    <Card title="Events" aside={live && <span class="muted small">the last hour</span>}>
      <ListPage
        noun="event"
        items={events.slice(query.offset, query.offset + PAGE_SIZE)}
        total={total}
        query={query}
        asked={asked}
        onQuery={ask}
        idOf={(event) => JSON.stringify(event)}
        keyOf={(event) => event}
        still={false}
        empty="No breaker, ban, node or rule changed."
      >
        {(event) => <Row event={event} />}
      </ListPage>
      {error && <p class="bad small">Cannot read more events: {error.message}</p>}
      {history.eventsLeftOut > 0 && (
        <p class="muted small">There was no room to keep {counted(history.eventsLeftOut, 'more event')}.</p>
      )}
    </Card>
  );
}
