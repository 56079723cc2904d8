import type { Arithmetic, Counter, Rate, Traits } from '../counter.js';

/** Charges in one slot share an entry, which bears the time of the last of them. */
function slot(limit: Rate, time: number): number {
  const slotMs = limit.perMs / limit.traits.slots;
  return slotMs > 0 ? Math.floor(time / slotMs) : time;
}

function expiry(limit: Rate, time: number): number {
  return limit.traits.aligned ? (slot(limit, time) + 1) * limit.perMs : time + limit.perMs;
}

/** The index of the first live entry in the slot of `time` or a later one. */
function search({ entries = [], head }: Counter, limit: Rate, time: number): number {
  const wanted = slot(limit, time);
  let low = head;
  let high = entries.length;
  while (low < high) {
    const middle = low + 2 * Math.floor((high - low) / 4);
    if (slot(limit, entries[middle]!) < wanted) low = middle + 2;
    else high = middle;
  }
  return low;
}

/** Moves the head past the entries that have expired or are empty. */
function passSpentEntries(counter: Counter, limit: Rate, now: number): void {
  const entries = counter.entries;
  while (entries && counter.head < entries.length) {
    const count = entries[counter.head + 1]!;
    // Released permits leave empty entries, which every search would otherwise walk until they expire.
    if (count > 0 && expiry(limit, entries[counter.head]!) > now) break;
    counter.used -= count;
    counter.head += 2;
  }
}

/** Gives back tokens of any charge, the newest first. Emptied entries are dropped, so that none is walked twice. */
function refundNewest(counter: Counter, tokens: number): void {
  const { entries = [], head } = counter;
  let left = tokens - Math.min(tokens, counter.newest);
  counter.newest -= tokens - left;
  while (left > 0 && entries.length > head) {
    const [time, count] = entries.splice(-2) as [number, number];
    if (count > left) entries.push(time, count - left);
    left -= Math.min(left, count);
  }
  counter.used -= tokens - left;
}

/** Fixed window, sliding window and sliding log: usage is a queue of entries that expire whole. */
const window: Arithmetic = {
  name: 'window',

  adopt(counter: Counter): void {
    counter.used = Math.ceil(counter.used);
    counter.newest = counter.used;
  },

  advance(counter: Counter, limit: Rate, now: number): void {
    if (expiry(limit, counter.at) <= now) {
      counter.used = 0;
      counter.newest = 0;
      counter.entries = undefined;
      counter.head = 0;
    }
    passSpentEntries(counter, limit, now);
  },

  timeToFree(counter: Counter, limit: Rate, now: number, tokens: number): number {
    const entries = counter.entries;
    if (entries && tokens <= counter.used - counter.newest) {
      let freed = 0;
      for (let i = counter.head; i < entries.length; i += 2) {
        freed += entries[i + 1]!;
        if (freed >= tokens) return expiry(limit, entries[i]!) - now;
      }
    }
    return Math.max(0, expiry(limit, counter.at) - now);
  },

  charge(counter: Counter, limit: Rate, now: number, cost: number): void {
    if (counter.newest > 0 && slot(limit, counter.at) !== slot(limit, now)) {
      // Dropping the expired entries only once they are the majority keeps a charge O(1) on average.
      if (counter.entries === undefined || counter.head * 2 > counter.entries.length) {
        counter.entries = counter.entries?.slice(counter.head) ?? [];
        counter.head = 0;
      }
      counter.entries.push(counter.at, counter.newest);
      counter.newest = 0;
    }
    counter.at = now;
    counter.newest += cost;
    counter.used += cost;
  },

  backdate(counter: Counter, limit: Rate, now: number, tokens: number, time: number): void {
    if (expiry(limit, time) <= now) return;
    if (time >= counter.at || (counter.newest > 0 && slot(limit, time) === slot(limit, counter.at))) {
      window.charge(counter, limit, Math.max(time, counter.at), tokens);
      return;
    }
    const place = search(counter, limit, time);
    counter.entries ??= [];
    const [found, count = 0, next = counter.at] = counter.entries.slice(place, place + 3);
    if (found === undefined || slot(limit, found) !== slot(limit, time)) counter.entries.splice(place, 0, time, tokens);
    // After a change of rule, several entries may share a slot, and they must stay in order.
    else counter.entries.splice(place, 2, Math.max(found, Math.min(time, next)), count + tokens);
    counter.used += tokens;
  },

  refund(counter: Counter, limit: Rate, now: number, tokens: number, chargedAt: number): void {
    const wanted = slot(limit, chargedAt);
    if (counter.newest > 0 && wanted === slot(limit, counter.at)) {
      const back = Math.min(tokens, counter.newest);
      counter.newest -= back;
      counter.used -= back;
      return;
    }
    const entries = counter.entries ?? [];
    const place = search(counter, limit, chargedAt);
    if (place < entries.length && slot(limit, entries[place]!) === wanted) {
      const back = Math.min(tokens, entries[place + 1]!);
      entries[place + 1]! -= back;
      counter.used -= back;
      passSpentEntries(counter, limit, now);
    }
  },

  release(counter: Counter, limit: Rate, now: number, tokens: number, time: number): void {
    const entries = counter.entries ?? [];
    let left = tokens;
    // The first, since tokens taken off a later charge would let a spent token come free early.
    for (let place = search(counter, limit, time); place < entries.length && left > 0; place += 2) {
      const back = Math.min(left, entries[place + 1]!);
      entries[place + 1]! -= back;
      counter.used -= back;
      left -= back;
    }
    refundNewest(counter, left);
    passSpentEntries(counter, limit, now);
  },
};

export const slidingWindow: Traits = {
  number: 3,
  arithmetic: window,
  bucket: false,
  paces: false,
  leasable: true,
  postdates: true,
  aligned: false,
  // A token comes free at most one slot late, so the window delivers 128/129 of its limit or more.
  slots: 128,
  paged: true,
  mostPerPeriod: ({ limit }) => limit,
};

export const slidingLog: Traits = {
  ...slidingWindow,
  number: 4,
  leasable: false,
  postdates: false,
  slots: Number.POSITIVE_INFINITY,
};

export const fixedWindow: Traits = {
  ...slidingWindow,
  number: 2,
  postdates: false,
  aligned: true,
  slots: 1,
  paged: false,
  // One window's end and the next one's start lie within one period.
  mostPerPeriod: ({ limit }) => 2 * limit,
};
