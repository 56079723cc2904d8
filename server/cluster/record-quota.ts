import { quote } from '../../core/error.js';

/** Each record is a key in etcd and a line in every client's first message, so their number is bounded. */
export const MAX_KEYS_A_RULE = 10_000;
/** Places that any rule may take. */
export const SHARED_PLACES = 40_000;
/** Once those are gone, each rule can still have its even part of so many. */
export const RESERVED_PLACES = 20_000;
/** A longer key takes several places. */
const PLACE_BYTES = 256;
const MOST_NAMED = 5;

/** Counts the records of each rule, so that one rule's flood of keys leaves room for the others. */
export class RecordQuota {
  private readonly byRule = new Map<string, { keys: number; places: number }>();
  private places = 0;

  /** `rules` gives those in force, by name. */
  constructor(private readonly rules: () => ReadonlyMap<string, unknown>) {}

  /** The rules that are out of room, as text. Empty if there are none. */
  get full(): string {
    const names = [...this.byRule.keys()].filter((rule) => this.rules().has(rule) && !this.admits(rule)).sort();
    const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : '';
    return names.slice(0, MOST_NAMED).map(quote).join(', ') + more;
  }

  holds(rule: string): boolean {
    return this.byRule.has(rule);
  }

  admits(rule: string): boolean {
    const used = this.byRule.get(rule);
    if (used === undefined) return true;
    if (used.keys >= MAX_KEYS_A_RULE) return false;
    return this.places < SHARED_PLACES || used.places * this.rules().size < RESERVED_PLACES;
  }

  /** Counts a record that has come, or with -1 one that has gone. */
  count(rule: string, key: string, change: 1 | -1): void {
    const used = this.byRule.get(rule) ?? { keys: 0, places: 0 };
    const places = change * Math.max(1, Math.ceil(Buffer.byteLength(key) / PLACE_BYTES));
    used.keys += change;
    used.places += places;
    this.places += places;
    if (used.keys > 0) this.byRule.set(rule, used);
    else this.byRule.delete(rule);
  }
}
