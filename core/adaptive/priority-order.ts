import { quote } from '../error.js';
import { invalid } from '../input.js';

/** The part of a cap that the lowest priority leaves free. */
const HEADROOM = 0.1;

/** Who is shed first. A priority's rank is 0 for the highest. With no names, every call has that rank. */
export class PriorityOrder {
  /** The rank of a call that names no priority. */
  readonly lowest: number;

  constructor(readonly names: readonly string[] = []) {
    this.lowest = Math.max(0, names.length - 1);
  }

  rankOf(priority: string | undefined): number {
    const rank = priority ? this.names.indexOf(priority) : -1;
    return rank < 0 ? this.lowest : rank;
  }

  /** Throws if there are names and this is none of them. `owner` is what has them. */
  check(priority: string | undefined, owner: string): void {
    if (!priority || this.names.length === 0 || this.names.includes(priority)) return;
    throw invalid(`unknown priority ${quote(priority)}; ${owner} has the priorities ${this.names.join(', ')}`);
  }

  /**
   * How much of `cap` a call of this rank may fill. A call that has begun cannot be shed, so each priority leaves room
   * for those above it. As they take that room, it is refused until the room is free again.
   */
  capFor(rank: number, cap: number): number {
    if (rank === 0 || cap <= 1 || cap === Number.POSITIVE_INFINITY) return cap;
    return Math.max(1, cap - rank * Math.ceil((cap * HEADROOM) / this.lowest));
  }
}
