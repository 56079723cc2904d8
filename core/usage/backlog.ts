import { type Limit, periodLeftMs } from '../limits/limit.js';
import { KeyMap } from './key-map.js';
import { type Admitted, MAX_ENTRIES_A_KEY, MAX_WRITE_BACK_ENTRIES, MAX_WRITE_BACK_KEYS } from './write-back.js';

/** Admissions share an entry for up to this part of their limit's period, and at most a second. */
const ENTRY_PART = 1 / 128;
const LONGEST_ENTRY_MS = 1000;

/** Less than half of the shortest day. */
const INSIDE_PERIOD_MS = 11 * 3_600_000;
/** Dates that `dateOf` gave for one period differ by no more than the clocks do. */
const SAME_DATE_MS = 3_600_000;

/**
 * The time to note an admission under, if it was made at `time` here and `storeTime` there. For a quota that is one
 * time for its whole period, so far inside it that no delay or difference of clocks can bill it to another.
 */
export function dateOf(limit: Limit, time: number, storeTime: number): number {
  return limit.calendar ? time + periodLeftMs(limit, storeTime) - INSIDE_PERIOD_MS : time;
}

/** The index of the entry for a quota's period, or else of the first later one. */
function placeOf(entries: readonly number[], date: number): [place: number, found: boolean] {
  let place = 0;
  while (place < entries.length && entries[place]! < date - SAME_DATE_MS) place += 2;
  return [place, entries[place]! < date + SAME_DATE_MS];
}

interface History {
  limit: Limit;
  /** Time and tokens, oldest first. An entry bears the time of its last admission, so none counts for too short. */
  entries: number[];
  newestSince: number;
}

/** How long an admission can count against its key. */
function lifetimeOf({ limit, perMs, capacity, calendar }: Limit): number {
  // A quota is billed in the next period.
  if (calendar) return 2 * perMs;
  return perMs * Math.max(1, capacity / Math.max(1, limit));
}

/** At most half as many entries as a key may have. Old ones are merged first, where their time matters least. */
function thinned(entries: readonly number[], from: number, now: number): number[] {
  for (let tolerance = 0; ; tolerance = 2 * tolerance + 1 / 128) {
    const kept: number[] = [];
    let since = Number.NEGATIVE_INFINITY;
    for (let i = 0; i < entries.length; i += 2) {
      const time = entries[i]!;
      if (time < from) continue;
      if (time - since <= tolerance * (now - time)) {
        kept.splice(-2, 2, time, kept.at(-1)! + entries[i + 1]!);
      } else {
        kept.push(time, entries[i + 1]!);
        since = time;
      }
    }
    if (kept.length <= MAX_ENTRIES_A_KEY) return kept;
  }
}

/** What was admitted without the store, and has yet to be charged there. Times are on the keeper's steady clock. */
export class Backlog {
  private readonly histories: KeyMap<History>;

  constructor(maxKeys: number) {
    this.histories = new KeyMap(maxKeys, ({ entries }) => entries.length > 2 || entries[1]! > 1);
  }

  get empty(): boolean {
    return this.histories.empty;
  }

  /** Keys that were dropped for want of room. */
  get evictions(): number {
    return this.histories.evictions;
  }

  /** `now` is from `dateOf`. */
  add(limit: Limit, key: string, tokens: number, now: number): void {
    // Permits are renewed, which counts them again.
    if (limit.concurrent) return;
    const history = this.histories.get(limit.rule, key);
    if (history === undefined) {
      this.histories.add(limit.rule, key, { limit, entries: [now, tokens], newestSince: now });
      return;
    }
    const { entries } = history;
    history.limit = limit;
    if (limit.calendar) {
      const [place, found] = placeOf(entries, now);
      if (found) entries[place + 1]! += tokens;
      else entries.splice(place, 0, now, tokens);
      return;
    }
    if (now - history.newestSince <= Math.min(LONGEST_ENTRY_MS, limit.perMs * ENTRY_PART)) {
      entries[entries.length - 2] = Math.max(now, entries.at(-2)!);
      entries[entries.length - 1]! += tokens;
      return;
    }
    history.newestSince = now;
    if (entries.push(now, tokens) > 2 * MAX_ENTRIES_A_KEY) {
      history.entries = thinned(entries, now - lifetimeOf(limit), now);
    }
  }

  /**
   * Takes back tokens of the newest admissions, or of a quota's in the period of `date`. False, with nothing changed,
   * if the key has too few here.
   */
  remove(rule: string, key: string, tokens: number, date: number): boolean {
    const { limit, entries = [] } = this.histories.get(rule, key) ?? {};
    if (limit?.calendar) {
      const [place, found] = placeOf(entries, date);
      if (!found || entries[place + 1]! < tokens) return false;
      entries[place + 1]! -= tokens;
      return true;
    }
    if (entries.reduce((sum, value, i) => sum + (i % 2) * value, 0) < tokens) return false;
    for (let left = tokens; left > 0; ) {
      const [time, had] = entries.splice(-2) as [number, number];
      if (had > left) entries.push(time, had - left);
      left -= had;
    }
    if (entries.length === 0) this.forget(rule, key);
    return true;
  }

  has(rule: string, key: string): boolean {
    return this.histories.get(rule, key) !== undefined;
  }

  forget(rule: string, key: string): void {
    this.histories.delete(rule, key);
  }

  /** Frees keys whose admissions have all run out, among the next `count`. */
  sweep(now: number, count: number): void {
    this.histories.sweep(count, ({ limit, entries }) => now - entries.at(-2)! > lifetimeOf(limit));
  }

  /** The keys that are here now. */
  keys(): [rule: string, key: string][] {
    return Array.from(this.histories, ([rule, key]) => [rule, key]);
  }

  /** Removes as many of `keys` as one write-back holds, from the end of that list and from here. */
  take(keys: [rule: string, key: string][], now: number): Admitted[] {
    const taken: Admitted[] = [];
    let room = MAX_WRITE_BACK_ENTRIES;
    while (keys.length > 0 && taken.length < MAX_WRITE_BACK_KEYS && room >= MAX_ENTRIES_A_KEY) {
      const [rule, key] = keys.pop()!;
      const history = this.histories.get(rule, key);
      if (history === undefined) continue;
      const { entries, limit } = history;
      this.forget(rule, key);
      const tokens = entries.filter((_, i) => i % 2 === 1);
      const ageMs = tokens.map((_, i) => Math.max(0, now - entries[2 * i]!));
      taken.push({ rule, key, tokens, ageMs, ...(limit.terms && { terms: limit.terms }) });
      room -= tokens.length;
    }
    return taken;
  }
}
