import type { Limit } from '../limit.js';
import type { Arithmetic, Counter } from './counter.js';

/** A token comes free at most one sub-window late, so a sliding window delivers 128/129 of its limit or more. */
const SUB_WINDOWS = 128;

/** Charges in one slot share an entry, which bears the time of the last of them. */
function slot(limit: Limit, time: number): number {
  if (limit.algorithm === 'sliding-log') return time;
  return Math.floor(time / (limit.algorithm === 'fixed-window' ? limit.perMs : limit.perMs / SUB_WINDOWS));
}

function expiry(limit: Limit, time: number): number {
  return limit.algorithm === 'fixed-window' ? (slot(limit, time) + 1) * limit.perMs : time + limit.perMs;
}

/** Fixed window, sliding window and sliding log: usage is a queue of entries that expire whole. */
export const window: Arithmetic = {
  adopt(counter: Counter): void {
    counter.used = Math.ceil(counter.used);
    counter.mark = counter.used;
  },

  advance(counter: Counter, limit: Limit, now: number): void {
    if (expiry(limit, counter.at) <= now) {
      counter.used = 0;
      counter.mark = 0;
      counter.entries = undefined;
      counter.head = 0;
    }
    const entries = counter.entries;
    while (entries && counter.head < entries.length) {
      const count = entries[counter.head + 1]!;
      // Released permits leave empty entries, which every search would otherwise walk until they expire.
      if (count > 0 && expiry(limit, entries[counter.head]!) > now) break;
      counter.used -= count;
      counter.head += 2;
    }
  },

  timeToFree(counter: Counter, limit: Limit, now: number, tokens: number): number {
    const entries = counter.entries;
    if (entries && tokens <= counter.used - counter.mark) {
      let freed = 0;
      for (let i = counter.head; i < entries.length; i += 2) {
        freed += entries[i + 1]!;
        if (freed >= tokens) return expiry(limit, entries[i]!) - now;
      }
    }
    return Math.max(0, expiry(limit, counter.at) - now);
  },

  charge(counter: Counter, limit: Limit, now: number, cost: number): void {
    if (counter.mark > 0 && slot(limit, counter.at) !== slot(limit, now)) {
      // Dropping the expired entries only once they are the majority keeps a charge O(1) on average.
      if (counter.entries === undefined || counter.head * 2 > counter.entries.length) {
        counter.entries = counter.entries?.slice(counter.head) ?? [];
        counter.head = 0;
      }
      counter.entries.push(counter.at, counter.mark);
      counter.mark = 0;
    }
    counter.at = now;
    counter.mark += cost;
    counter.used += cost;
  },

  refund(counter: Counter, limit: Limit, tokens: number, chargedAt: number): void {
    const wanted = slot(limit, chargedAt);
    if (wanted === slot(limit, counter.at)) {
      const back = Math.min(tokens, counter.mark);
      counter.mark -= back;
      counter.used -= back;
      return;
    }
    const entries = counter.entries ?? [];
    let low = counter.head;
    let high = entries.length;
    while (low < high) {
      const middle = low + 2 * Math.floor((high - low) / 4);
      if (slot(limit, entries[middle]!) < wanted) low = middle + 2;
      else high = middle;
    }
    if (low < entries.length && slot(limit, entries[low]!) === wanted) {
      const back = Math.min(tokens, entries[low + 1]!);
      entries[low + 1]! -= back;
      counter.used -= back;
    }
  },
};
