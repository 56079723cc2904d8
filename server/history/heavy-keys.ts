// The heaviest keys of each rule: a Space-Saving summary, in a form that can be merged.
// A key's counts are of the time since it last entered, so they are never too high. What it may have had before is
// known too, and keys are ranked with that added. So a heavy key stays in, even one that comes late and by small steps.
import { fairLevel } from '../../core/leases/fair-share.js';
import type { KeyHistory } from '../../proto/gen/weir/v1/history.js';
import { bytesOf, type Summary, shareRoom, withoutLastZeros } from './summary.js';

/** What keys are ranked by. When room is short, the earlier come first. */
export const MEASURES = ['refused', 'shadowed', 'calls'] as const;
export type Measure = (typeof MEASURES)[number];
type ByMeasure = [refused: number, shadowed: number, calls: number];

/** A list holds a key for every so many bytes of the summary's size, at most. */
const BYTES_A_PLACE = 160;
/** About what a key's numbers take. */
const ENTRY_BYTES = 24;
/** A count that rests on samples is listed only if it is at least so many times its standard error. */
const LEAST_CERTAINTY = 3;

interface Entry {
  readonly key: string;
  readonly counts: ByMeasure;
  /** The part of its rule's `floors` that arose while this key was in, and so hides nothing of it. */
  readonly covered: ByMeasure;
  /** Of counts that were scaled up from a sample. */
  variance: number;
}

interface RuleKeys {
  /** No key that is absent has more than this. */
  readonly floors: ByMeasure;
  readonly entries: Map<string, Entry>;
}

/** Its counts, then what each may lack, then its variance. */
type SavedKey = [key: string, ...numbers: number[]];
export type SavedKeys = [rule: string, floors: ByMeasure, keys: SavedKey[]][];

function savedKey({ key, counts, covered, variance }: Entry, { floors }: RuleKeys): SavedKey {
  const missed = floors.map((floor, i) => floor - covered[i]!);
  return [key, ...withoutLastZeros([...counts, ...missed, variance].map(Math.round))];
}

/** The `most` that weigh most. Only those are sorted, since there may be very many. */
function heaviest<T>(items: readonly T[], weigh: (item: T) => number, most: number): T[] {
  let found = [...items];
  if (found.length > most) {
    const least = new Float64Array(found.map(weigh)).sort()[found.length - most]!;
    const above = found.filter((item) => weigh(item) > least);
    found = above.concat(found.filter((item) => weigh(item) === least).slice(0, most - above.length));
  }
  return found.sort((a, b) => weigh(b) - weigh(a));
}

/** The greatest count that a key may have. */
function atMost({ counts, covered }: Entry, { floors }: RuleKeys, place: number): number {
  return counts[place]! + floors[place]! - covered[place]!;
}

export class HeavyKeys implements Summary {
  /** About its size as JSON. */
  bytes = 0;
  private readonly rules = new Map<string, RuleKeys>();

  get size(): number {
    let size = 0;
    for (const { entries } of this.rules.values()) size += entries.size;
    return size;
  }

  add(rule: string, key: string, allowed: number, refused: number, shadowed: number, variance: number): void {
    if (allowed + refused === 0) return;
    const entry = this.entryOf(this.keysOf(rule), key);
    entry.counts[0] += refused;
    entry.counts[1] += shadowed;
    entry.counts[2] += allowed + refused;
    entry.variance += variance;
  }

  load(saved: SavedKeys): void {
    for (const [rule, floors, keys] of saved) {
      const own = this.keysOf(rule);
      for (const [i, floor] of floors.entries()) own.floors[i]! += floor;
      for (const [key, ...numbers] of keys) {
        const entry = this.entryOf(own, key);
        for (let i = 0; i < MEASURES.length; i++) {
          entry.counts[i]! += numbers[i] ?? 0;
          entry.covered[i]! += floors[i]! - (numbers[MEASURES.length + i] ?? 0);
        }
        entry.variance += numbers[2 * MEASURES.length] ?? 0;
      }
    }
  }

  save(): SavedKeys {
    return [...this.rules].map(([rule, own]) => [
      rule,
      own.floors.map(Math.round) as ByMeasure,
      [...own.entries.values()].map((entry) => savedKey(entry, own)),
    ]);
  }

  trim(bytes: number): void {
    const candidates = MEASURES.flatMap((_, place) =>
      [...this.rules].flatMap(([rule, own]) => {
        const entries: Entry[] = [];
        let size = 0;
        for (const entry of own.entries.values()) {
          if (entry.counts[place] === 0) continue;
          entries.push(entry);
          size += entry.key.length + ENTRY_BYTES;
        }
        return size > 0 ? [{ rule, own, place, entries, size }] : [];
      }),
    );
    // Measuring a key is slow, so each list is first cut to about twice what it can get.
    const sizes = candidates.map(({ size }) => size);
    const share = Math.min(2 * bytes, fairLevel(2 * bytes, sizes));
    const lists = candidates.map(({ rule, own, place, entries, size }) => {
      const most = Math.ceil(Math.min(bytes / BYTES_A_PLACE, (entries.length * share) / size));
      const heading = bytesOf([rule, own.floors, []]) + ENTRY_BYTES;
      const claims = heaviest(entries, (entry) => atMost(entry, own, place), most).map((item, i) => ({
        item,
        bytes: bytesOf(savedKey(item, own)) + (i === 0 ? heading : 0),
      }));
      return { place, first: claims[0]!.item.counts[place]!, claims };
    });
    lists.sort((a, b) => a.place - b.place || b.first - a.first);
    this.keepOnly(
      shareRoom(
        lists.map(({ claims }) => claims),
        bytes,
      ),
    );
    for (const [rule, { entries }] of this.rules) if (entries.size === 0) this.rules.delete(rule);
  }

  /** Far quicker than `trim`. Over all rules, it keeps the `most` that have, or may have, the most of each measure. */
  keepHeaviest(most: number): void {
    const all = [...this.rules.values()].flatMap((own) => [...own.entries.values()].map((entry) => ({ entry, own })));
    const kept = MEASURES.flatMap((_, place) => {
      const some = all.filter(({ entry }) => entry.counts[place]! > 0);
      return [
        ...heaviest(some, ({ entry }) => entry.counts[place]!, most),
        ...heaviest(some, ({ entry, own }) => atMost(entry, own, place), most),
      ];
    });
    this.keepOnly(new Set(kept.map(({ entry }) => entry)));
  }

  /** The keys with the greatest counts, over all rules. */
  top(measure: Measure, most: number): KeyHistory[] {
    const place = MEASURES.indexOf(measure);
    const certain = ({ counts, variance }: Entry): boolean =>
      counts[place]! > 0 && counts[2] >= LEAST_CERTAINTY * Math.sqrt(variance);
    return [...this.rules]
      .flatMap(([rule, { floors, entries }]) =>
        [...entries.values()].filter(certain).map((entry) => ({ rule, floors, entry })),
      )
      .sort((a, b) => b.entry.counts[place]! - a.entry.counts[place]!)
      .slice(0, most)
      .map(({ rule, floors, entry: { key, counts, covered } }) => {
        const [refused, shadowed, calls] = counts;
        return { rule, key, allowed: calls - refused, refused, shadowed, missed: floors[place]! - covered[place]! };
      });
  }

  private keepOnly(kept: ReadonlySet<Entry>): void {
    this.bytes = 0;
    for (const { floors, entries } of this.rules.values()) {
      const rises = [0, 0, 0];
      const stay: Entry[] = [];
      for (const entry of entries.values()) {
        if (kept.has(entry)) stay.push(entry);
        else
          for (let i = 0; i < rises.length; i++) rises[i] = Math.max(rises[i]!, entry.counts[i]! - entry.covered[i]!);
      }
      entries.clear();
      for (const entry of stay) {
        entries.set(entry.key, entry);
        this.bytes += entry.key.length + ENTRY_BYTES;
        for (const [i, rise] of rises.entries()) entry.covered[i]! += rise;
      }
      for (const [i, rise] of rises.entries()) floors[i]! += rise;
    }
  }

  private keysOf(rule: string): RuleKeys {
    let own = this.rules.get(rule);
    if (own === undefined) {
      own = { floors: [0, 0, 0], entries: new Map() };
      this.rules.set(rule, own);
    }
    return own;
  }

  private entryOf({ entries }: RuleKeys, key: string): Entry {
    let entry = entries.get(key);
    if (entry === undefined) {
      entry = { key, counts: [0, 0, 0], covered: [0, 0, 0], variance: 0 };
      entries.set(key, entry);
      this.bytes += key.length + ENTRY_BYTES;
    }
    return entry;
  }
}
