import { BYTES, POSITION, type Rows } from './rows.js';

/** A rule with less of a full table than this takes room from the largest, or a new rule could count nothing. */
const LEAST_SHARE = 0.01;

/** The rows of one rule. */
export interface TablePartition {
  readonly rule: string;
  readonly rows: number[];
  /** Where the next search for a row to evict begins. */
  cursor: number;
  bytes: number;
  /** Keys of its own that it has evicted to make room. A rule that is flooded with keys has many. */
  overflow: number;
  /** Keys of other rules that it has evicted. */
  taken: number;
}

/** A table's rows by rule, and the choice of which rule gives up a key when the table is full. */
export class Partitions {
  private readonly byRule = new Map<string, TablePartition>();
  private readonly byRow: (TablePartition | undefined)[] = [];
  readonly overflowing: Set<TablePartition> = new Set();

  constructor(
    private readonly rows: Rows,
    private readonly maxKeys: number,
    private readonly maxBytes: number,
  ) {}

  get count(): number {
    return this.byRule.size;
  }

  of(row: number): TablePartition {
    return this.byRow[row]!;
  }

  add(row: number, id: string): void {
    const partition = this.named(id.slice(0, Math.max(0, id.indexOf(':'))));
    this.byRow[row] = partition;
    this.rows.set(row, POSITION, partition.rows.push(row) - 1);
  }

  /** Unless the row is `evicted`, its rule's eviction counts shrink in step, so that a past flood is forgotten. */
  remove(row: number, evicted: boolean): void {
    const partition = this.of(row);
    const { rows } = partition;
    const last = rows.pop()!;
    if (last !== row) {
      const position = this.rows.get(row, POSITION);
      rows[position] = last;
      this.rows.set(last, POSITION, position);
    }
    this.byRow[row] = undefined;
    partition.bytes -= this.rows.get(row, BYTES);
    if (!evicted) {
      const left = rows.length / (rows.length + 1);
      partition.overflow *= left;
      partition.taken *= left;
    }
    if (rows.length > 0) return;
    this.byRule.delete(partition.rule);
    this.overflowing.delete(partition);
    if (this.byRule.size === 0) this.byRow.length = 0;
  }

  setOverflow(rule: string, overflow: number): void {
    const partition = this.named(rule);
    partition.overflow = overflow;
    this.overflowing.add(partition);
  }

  /**
   * The rule that loses a key to make room for one of `needy`. That is `needy` itself, unless another has overflowed by
   * more than `needy` has ever evicted. So a flooded rule evicts its own keys, and a quiet rule evicts the flooded one's.
   */
  victimFor(needy: TablePartition): TablePartition {
    const worst = this.worst(needy);
    if (worst && worst.overflow > needy.overflow + needy.taken) return worst;
    const { rows, bytes } = needy;
    const starved = rows.length === 1 || Math.max(rows.length / this.maxKeys, bytes / this.maxBytes) < LEAST_SHARE;
    return starved ? this.largest(needy) : needy;
  }

  /** The rule that loses a key when no rule is adding keys, as when saved rows do not all fit. */
  victimAmongAll(needy: TablePartition): TablePartition {
    const worst = this.worst(needy);
    if (needy.rows.length > 1 && needy.overflow > (worst?.overflow ?? 0)) return needy;
    return worst ?? this.largest(needy);
  }

  noteEviction(needy: TablePartition, victim: TablePartition): void {
    if (victim !== needy) needy.taken++;
    else if (needy.overflow++ === 0) this.overflowing.add(needy);
  }

  /** The rule that has overflowed most, other than `needy`. */
  private worst(needy: TablePartition): TablePartition | undefined {
    let worst: TablePartition | undefined;
    for (const each of this.overflowing) {
      if (each !== needy && each.rows.length > 0 && each.overflow > (worst?.overflow ?? 0)) worst = each;
    }
    return worst;
  }

  /** The rule that uses the most memory. `needy` counts only if it has a row besides the one that needs room. */
  private largest(needy: TablePartition): TablePartition {
    let [largest, most] = [needy, needy.rows.length > 1 ? needy.bytes : 0];
    for (const each of this.byRule.values()) {
      if (each !== needy && each.bytes > most) [largest, most] = [each, each.bytes];
    }
    return largest;
  }

  private named(rule: string): TablePartition {
    let partition = this.byRule.get(rule);
    if (partition === undefined) {
      partition = { rule, rows: [], cursor: 0, bytes: 0, overflow: 0, taken: 0 };
      this.byRule.set(rule, partition);
    }
    return partition;
  }
}
