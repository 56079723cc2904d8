import { setImmediate as nextTurn } from 'node:timers/promises';
import { matcherOf } from '../../core/text/search.js';
import {
  type EventMark,
  type GetHistoryRequest,
  GetHistoryResponse,
  type KeyHistory,
  type RuleHistory,
} from '../../proto/gen/weir/v1/history.js';
import { readableKey } from '../config/envoy/readable.js';
import { COLUMNS, requestsOf } from '../stats/counts.js';
import type { NameFilter } from '../stats/traffic.js';
import { type Event, EventList, identityOf, type SavedEvents } from './event-list.js';
import { HeavyKeys, type Measure, type SavedKeys } from './heavy-keys.js';
import {
  decode,
  EVENTS,
  HOUR_KEYS,
  HOUR_MS,
  MINUTE_KEYS,
  nameOf,
  type RecordKind,
  type SummaryRecord,
  startsIn,
} from './records.js';
import { cursorOf, type Range, tokenOf } from './request.js';
import { OTHER_RULES, RuleCounts, type SavedCounts } from './rule-counts.js';
import type { HistoryStore } from './store.js';

const RECORDS_A_READ = 60;
/** After this much work on an answer, the event loop is released, so that decisions go on. */
const TURN_MS = 2;
/** Keys are cut back in one go, so few are gathered first. Each ranking keeps more than a request can ask for. */
const MOST_KEYS = 6000;
const KEPT_KEYS = 600;
/** Beyond so many rules, the counts are read twice: to rank the rules, and for the series of the first. */
const MOST_SERIES = 200;
const MOST_MARKS = 2000;

type Part = Partial<GetHistoryResponse>;

/** Answers one request from the stored records. */
export class HistoryQuery {
  private readonly holdsSearch: ReturnType<typeof matcherOf>;

  /** `request` is resolved. `scope` has the rules that the caller may see, if it may not see all. */
  constructor(
    private readonly store: HistoryStore,
    private readonly request: GetHistoryRequest,
    private readonly range: Range,
    private readonly now: number,
    private readonly scope: NameFilter | undefined,
  ) {
    this.holdsSearch = matcherOf(request.search);
  }

  async answer(): Promise<GetHistoryResponse> {
    const { sinceMs, untilMs, stepMs } = this.range;
    // Counts are written before their keys. Read the other way round, no key can have more than its rule.
    const figures = this.request.pageToken === '' ? { ...(await this.keys()), ...(await this.series()) } : {};
    const empty = GetHistoryResponse.decode(new Uint8Array());
    return { ...empty, sinceMs, untilMs, stepMs, nowMs: this.now, ...figures, ...(await this.events()) };
  }

  /** What belongs to no one rule is only for a caller who may see all, and asked for all. */
  private wants(rule: string): boolean {
    if (this.request.rule !== '' && rule !== this.request.rule) return false;
    return this.scope === undefined || (rule !== '' && this.scope(rule));
  }

  private matches(rule: string, key: string, ...more: string[]): boolean {
    return this.holdsSearch?.([rule, key, readableKey(rule, key), ...more].join(' ')) ?? true;
  }

  private async each<Saved>(
    kind: RecordKind,
    starts: readonly number[],
    take: (saved: Saved, start: number) => void,
  ): Promise<void> {
    for (let from = 0; from < starts.length; from += RECORDS_A_READ) {
      const part = starts.slice(from, from + RECORDS_A_READ);
      const values = await this.store.read(part.map((start) => nameOf(kind, start)));
      let turnAt = performance.now();
      for (const [i, value] of values.entries()) {
        const record = decode<SummaryRecord<Saved>>(value);
        if (record) take(record.summary, part[i]!);
        if (performance.now() - turnAt > TURN_MS) turnAt = await nextTurn().then(() => performance.now());
      }
      await nextTurn();
    }
  }

  private async series(): Promise<Part> {
    const { sinceMs, untilMs, stepMs, counts } = this.range;
    const zeros = (): number[] => new Array<number>(Math.ceil((untilMs - sinceMs) / stepMs)).fill(0);
    const seriesOf = (rule: string): RuleHistory => ({
      rule,
      ...{ allowed: zeros(), refused: zeros(), degraded: zeros(), shadowed: zeros() },
    });
    const add = (series: RuleHistory | undefined, step: number, row: number[], once: boolean = false): void => {
      for (let i = 0; series && i < COLUMNS.length; i++) {
        series[COLUMNS[i]!][step]! += Math.max(0, (row[i] ?? 0) - ((once && row[COLUMNS.length + i]) || 0));
      }
    };
    const eachRecord = (take: (rows: SavedCounts, step: number) => void): Promise<void> =>
      this.each<SavedCounts>(counts, startsIn(counts, sinceMs, untilMs), (saved, start) =>
        take(
          saved.filter(([rule]) => this.wants(rule)),
          Math.floor((start - sinceMs) / stepMs),
        ),
      );

    const [total, sums, byRule] = [seriesOf(''), new RuleCounts(), new Map<string, RuleHistory>()];
    const ofAll = this.wants(OTHER_RULES);
    await eachRecord((rows, step) => {
      if (!ofAll) add(total, step, requestsOf(rows.map(([, ...row]) => row)));
      for (const [rule, ...row] of rows) {
        sums.add(rule, row);
        if (ofAll) add(total, step, row, true);
        if (byRule.size < MOST_SERIES && !byRule.has(rule)) byRule.set(rule, seriesOf(rule));
        add(byRule.get(rule), step, row);
      }
    });
    const ranked = sums.ranked();
    const listed = ranked.slice(0, this.request.rules);
    const missing = new Map(listed.filter((rule) => !byRule.has(rule)).map((rule) => [rule, seriesOf(rule)]));
    if (missing.size > 0) {
      await eachRecord((rows, step) => {
        for (const [rule, ...row] of rows) add(missing.get(rule), step, row);
      });
    }
    return { total, rules: listed.map((rule) => byRule.get(rule) ?? missing.get(rule)!), ruleCount: ranked.length };
  }

  /** From the record of each hour that the range covers whole, and from minutes at its ends. */
  private async keys(): Promise<Part> {
    const { sinceMs, untilMs } = this.range;
    const sum = new HeavyKeys();
    const take = (saved: SavedKeys): void => {
      for (const [rule, floors, keys] of saved) {
        if (this.wants(rule)) sum.load([[rule, floors, keys.filter(([key]) => this.matches(rule, key))]]);
      }
      if (sum.size > MOST_KEYS) sum.keepHeaviest(KEPT_KEYS);
    };
    const [hours, minutes]: [number[], number[]] = [[], []];
    for (const start of startsIn(HOUR_KEYS, sinceMs, untilMs)) {
      const end = start + HOUR_MS;
      if (start >= sinceMs && Math.min(end, this.now) <= untilMs) hours.push(start);
      else minutes.push(...startsIn(MINUTE_KEYS, Math.max(start, sinceMs), Math.min(end, untilMs)));
    }
    await this.each(HOUR_KEYS, hours, take);
    await this.each(MINUTE_KEYS, minutes, take);
    const top = (measure: Measure): Promise<KeyHistory[]> => nextTurn().then(() => sum.top(measure, this.request.keys));
    return {
      busiestKeys: await top('calls'),
      mostRefusedKeys: await top('refused'),
      mostShadowedKeys: await top('shadowed'),
    };
  }

  /** The hours are read from the last to the first, so that only a page of events is held. */
  private async events(): Promise<Part> {
    const { sinceMs, untilMs, stepMs } = this.range;
    const { kinds, events: most, pageToken } = this.request;
    const cursor = cursorOf(pageToken) ?? { atMs: Number.POSITIVE_INFINITY, skip: 0 };
    const wanted = ({ atMs, kind, action, rule, key, cause, author }: Event): boolean =>
      atMs >= sinceMs &&
      atMs < untilMs &&
      this.wants(rule) &&
      (kinds.length === 0 || kinds.includes(kind)) &&
      this.matches(rule, key, kind, action, cause, author);
    const marks = new Map<string, EventMark>();
    const page = { events: [] as Event[], nextPageToken: '', eventCount: 0, eventsLeftOut: 0 };
    let place = { atMs: 0, skip: 0 };
    let later = new EventList();
    await this.each<SavedEvents>(EVENTS, startsIn(EVENTS, sinceMs, untilMs).reverse(), (saved) => {
      const list = new EventList();
      list.load(saved);
      for (const [rule, count] of list.leftOut) if (this.wants(rule)) page.eventsLeftOut += count;
      // Two nodes may have seen one event on either side of the hour.
      const found = [...list.events.values()].filter((event) => wanted(event) && !later.events.has(identityOf(event)));
      later = list;
      for (const event of found.reverse().sort((a, b) => b.atMs - a.atMs)) {
        const { atMs, kind, rule } = event;
        page.eventCount++;
        place = { atMs, skip: atMs === place.atMs ? place.skip + 1 : 0 };
        if (atMs < cursor.atMs || (atMs === cursor.atMs && place.skip >= cursor.skip)) {
          if (page.events.length < most) page.events.push(event);
          else page.nextPageToken ||= tokenOf(place);
        }
        const stepAt = atMs - ((atMs - sinceMs) % stepMs);
        const id = `${stepAt} ${kind} ${rule}`;
        if (!marks.has(id) && marks.size < MOST_MARKS) marks.set(id, { atMs: stepAt, kind, rule, count: 0 });
        if (marks.has(id)) marks.get(id)!.count++;
      }
    });
    return { ...page, marks: pageToken === '' ? [...marks.values()] : [] };
  }
}
