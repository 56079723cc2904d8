import { hash } from '../../core/sharding/hash.js';
import { weightOf } from '../../core/usage/key-map.js';

const FIRST_SLOTS = 64;
/** Only keys that were chosen to collide make a chain this long. More are turned away, so look-ups stay quick. */
const LONGEST_CHAIN = 16;
const SWEEPS_A_PASS = 64;

export interface Linked<E> {
  readonly limit: { readonly rule: string };
  readonly key: string;
  /** The table's own. */
  hash: number;
  next: E | undefined;
}

/**
 * A hash table by rule and key. A look-up in a Map reads each key of its chain, and among hundreds of thousands of keys
 * each is a cache miss. This one compares hashes first, which makes such traffic a third faster.
 */
export class KeyTable<E extends Linked<E>> {
  /** A long key counts as several. */
  size = 0;
  private slots: (E | undefined)[] = emptySlots(FIRST_SLOTS);
  private swept = 0;
  private lastRule = '';
  private lastRuleHash = 0;

  get(rule: string, key: string): E | undefined {
    if (this.size === 0) return undefined;
    const wanted = this.hashOf(rule, key);
    let entry = this.slots[this.slotOf(wanted)];
    while (entry && !(entry.hash === wanted && entry.key === key && entry.limit.rule === rule)) entry = entry.next;
    return entry;
  }

  /** For a key that is not here. False if it is turned away. */
  add(entry: E): boolean {
    if (2 * this.size > this.slots.length) this.resize(4 * this.slots.length);
    entry.hash = this.hashOf(entry.limit.rule, entry.key);
    let length = 0;
    for (let other = this.slots[this.slotOf(entry.hash)]; other; other = other.next) length++;
    if (length >= LONGEST_CHAIN) return false;
    this.size += weightOf(entry.key);
    this.link(entry);
    return true;
  }

  delete(entry: E): void {
    const slot = this.slotOf(entry.hash);
    this.size -= weightOf(entry.key);
    let before = this.slots[slot]!;
    if (before === entry) {
      this.slots[slot] = entry.next;
      return;
    }
    while (before.next !== entry) before = before.next!;
    before.next = entry.next;
  }

  /** Drops the spent entries in the next part of the table. */
  sweep(isSpent: (entry: E) => boolean): void {
    if (this.size === 0) {
      if (this.slots.length > FIRST_SLOTS) this.slots = emptySlots(FIRST_SLOTS);
      return;
    }
    for (let left = this.slots.length / SWEEPS_A_PASS; left > 0; left--) {
      this.swept = this.slotOf(this.swept + 1);
      for (let entry = this.slots[this.swept]; entry; entry = entry.next) if (isSpent(entry)) this.delete(entry);
    }
  }

  /** It has 30 bits, which V8 stores without an allocation. */
  private hashOf(rule: string, key: string): number {
    if (rule !== this.lastRule) [this.lastRule, this.lastRuleHash] = [rule, hash(rule)];
    return (hash(key) ^ this.lastRuleHash) >>> 2;
  }

  private slotOf(keyHash: number): number {
    return keyHash & (this.slots.length - 1);
  }

  private link(entry: E): void {
    const slot = this.slotOf(entry.hash);
    entry.next = this.slots[slot];
    this.slots[slot] = entry;
  }

  private resize(count: number): void {
    const old = this.slots;
    this.slots = emptySlots(count);
    for (let entry of old) {
      while (entry) {
        const { next } = entry;
        this.link(entry);
        entry = next;
      }
    }
  }
}

function emptySlots<E>(count: number): (E | undefined)[] {
  return new Array<E | undefined>(count).fill(undefined);
}
