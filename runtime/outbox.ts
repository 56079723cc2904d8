import type { Clock } from './clock.js';

/** Gathers the items of one turn of the event loop, and sends them together at its end. */
export class Outbox<T> {
  private items: T[] = [];
  private scheduled = false;

  /** With `most` items, it sends at once. */
  constructor(
    private readonly clock: Clock,
    private readonly send: (items: T[]) => void,
    private readonly most: number = Number.POSITIVE_INFINITY,
  ) {}

  get size(): number {
    return this.items.length;
  }

  /** `soon` sends as soon as the running code returns, for a caller who expects no other item in this turn. */
  add(item: T, soon: boolean = false): void {
    if (this.items.push(item) >= this.most) {
      this.flush();
    } else if (!this.scheduled) {
      this.scheduled = true;
      if (soon) this.clock.afterTick(this.leave);
      else this.clock.afterTurn(this.leave);
    }
  }

  flush(): void {
    const { items } = this;
    if (items.length === 0) return;
    this.items = [];
    this.send(items);
  }

  private readonly leave = (): void => {
    this.scheduled = false;
    this.flush();
  };
}
