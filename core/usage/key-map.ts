/** Room is made in bulk, since finding the oldest key of a Map gets slow as keys are deleted. */
const EVICTED_PART = 1 / 16;

/** In a sweep, a value that is dropped counts as this part of one that stays. */
const SPENT_COST = 1 / 20;

/** A long key counts as several. */
export const weightOf = (key: string): number => 1 + (key.length >> 6);

interface Section<V> {
  readonly values: Map<string, V>;
  weight: number;
}

/** Values by rule and then key, so that a look-up builds no string. When it is full, the largest rule loses keys. */
export class KeyMap<V> {
  private readonly sections = new Map<string, Section<V>>();
  private weight = 0;
  private unswept: Iterator<[rule: string, key: string, value: V]> | undefined;
  evictions = 0;

  /** Values that are `precious` are evicted last. */
  constructor(
    private readonly maxKeys: number,
    private readonly precious: (value: V) => boolean,
  ) {}

  get empty(): boolean {
    return this.weight === 0;
  }

  get(rule: string, key: string): V | undefined {
    return this.weight === 0 ? undefined : this.sections.get(rule)?.values.get(key);
  }

  /** For a key that is not here. */
  add(rule: string, key: string, value: V): void {
    if (this.weight >= this.maxKeys) this.makeRoom();
    let section = this.sections.get(rule);
    if (section === undefined) {
      section = { values: new Map(), weight: 0 };
      this.sections.set(rule, section);
    }
    section.values.set(key, value);
    section.weight += weightOf(key);
    this.weight += weightOf(key);
  }

  delete(rule: string, key: string): void {
    const section = this.sections.get(rule);
    if (!section?.values.delete(key)) return;
    section.weight -= weightOf(key);
    this.weight -= weightOf(key);
    if (section.weight === 0) this.sections.delete(rule);
  }

  of(rule: string): Iterable<[key: string, value: V]> {
    return this.sections.get(rule)?.values ?? [];
  }

  /** Drops the spent among the next `count` values, or among more for as long as they are spent. */
  sweep(count: number, isSpent: (value: V) => boolean): void {
    for (let left = count; left > 0; left--) {
      this.unswept ??= this[Symbol.iterator]();
      const next = this.unswept.next();
      if (next.done) {
        this.unswept = undefined;
        return;
      }
      const [rule, key, value] = next.value;
      if (!isSpent(value)) continue;
      this.delete(rule, key);
      left += 1 - SPENT_COST;
    }
  }

  *[Symbol.iterator](): Generator<[rule: string, key: string, value: V], void> {
    for (const [rule, { values }] of this.sections) for (const [key, value] of values) yield [rule, key, value];
  }

  private makeRoom(): void {
    const [rule, section] = [...this.sections].reduce((a, b) => (b[1].weight > a[1].weight ? b : a));
    const goal = section.weight * (1 - EVICTED_PART);
    // An iterator that is left waiting keeps every earlier version of its Map's table alive.
    this.unswept = undefined;
    for (const sparing of [true, false]) {
      for (const [key, value] of section.values) {
        if (section.weight <= goal) return;
        if (sparing && this.precious(value)) continue;
        this.delete(rule, key);
        this.evictions++;
      }
    }
  }
}
