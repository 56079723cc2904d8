import { COUNTED_KEYS } from '../../core/usage/sampled-keys.js';
import type { KeyCount } from '../../proto/gen/weir/v1/limiter.js';

/** Up to this many keys, every call is counted. As many stay when the table is thinned. */
const KEPT = 256;
/** Past this many, the table is thinned at the next report. */
const CROWDED = 384;
/** A refused key always gets a place below this, so that busy keys cannot keep it out. */
const ROOM_FOR_REFUSED = 448;
/** What a key's past calls weigh after each second. A key with one call is forgotten in 11 s. */
const FADE = 0.9;
const FORGOTTEN_BELOW = 0.33;

/** A key's counts since the last report, and what its earlier ones still weigh. */
interface Row extends KeyCount {
  pastCalls: number;
  pastRefusals: number;
}

export const callsOf = ({ allowed, refused }: KeyCount): number => allowed + refused;
export const refusalsOf = ({ refused, shadowed }: KeyCount): number => refused + shadowed;

/** The `most` heaviest: up to half for their refusals, and the rest for their calls. */
export function heaviestKeys<Key>(
  keys: readonly Key[],
  most: number,
  calls: (key: Key) => number,
  refusals: (key: Key) => number,
): Key[] {
  const refused = keys.filter((key) => refusals(key) > 0).sort((a, b) => refusals(b) - refusals(a));
  const busiest = keys.toSorted((a, b) => calls(b) - calls(a));
  return [...new Set([...refused.slice(0, most >> 1), ...busiest])].slice(0, most);
}

/**
 * Counts the calls of a rule's heaviest keys, by "sample and hold". Among many keys, one gets a row when a call of
 * its own is sampled, and each later call is counted. So no count is too high, a heavy key's lacks only its first
 * few calls, and a call on any other key costs one look-up.
 */
export class KeyCounts {
  private rows = new Map<string, Row>();

  get size(): number {
    return this.rows.size;
  }

  /** Where to count a call, if its key has a row or gets one now. */
  rowFor(key: string, sampled: boolean, refused: boolean): KeyCount | undefined {
    const known = this.rows.get(key);
    if (known || this.rows.size >= (sampled ? COUNTED_KEYS : refused ? ROOM_FOR_REFUSED : KEPT)) return known;
    const row = { key, allowed: 0, refused: 0, shadowed: 0, pastCalls: 0, pastRefusals: 0 };
    this.rows.set(key, row);
    return row;
  }

  /** The counts since the last time. */
  take(): KeyCount[] {
    const counts: KeyCount[] = [];
    for (const row of this.rows.values()) {
      if (callsOf(row) === 0) continue;
      counts.push({ key: row.key, allowed: row.allowed, refused: row.refused, shadowed: row.shadowed });
      row.pastCalls += callsOf(row);
      row.pastRefusals += refusalsOf(row);
      row.allowed = row.refused = row.shadowed = 0;
    }
    if (this.rows.size > CROWDED) this.thin();
    return counts;
  }

  /** Call once a second. */
  fade(): void {
    for (const row of this.rows.values()) {
      row.pastCalls *= FADE;
      row.pastRefusals *= FADE;
      if (row.pastCalls < FORGOTTEN_BELOW && callsOf(row) === 0) this.rows.delete(row.key);
    }
  }

  private thin(): void {
    const kept = heaviestKeys(
      [...this.rows.values()],
      KEPT,
      (row) => row.pastCalls,
      (row) => row.pastRefusals,
    );
    this.rows = new Map(kept.map((row) => [row.key, row]));
  }
}
