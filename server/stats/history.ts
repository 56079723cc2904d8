import type { Usage } from '../../proto/gen/weir/v1/limiter.js';
import type { RuleStats } from '../../proto/gen/weir/v1/stats.js';

/** Whether a rule or a breaker was asked for. */
export type NameFilter = (name: string) => boolean;

export const HISTORY_SECONDS = 120;
/** The whole seconds, and the one under way. */
const SLOTS: number = HISTORY_SECONDS + 1;
export const COLUMNS = ['allowed', 'refused', 'degraded', 'shadowed'] as const;

/** One rule's decisions in each recent second, in 2 kB. */
class Ring {
  private readonly counts = new Float32Array(COLUMNS.length * SLOTS);

  constructor(public newest: number) {}

  add({ allowed, refused, degraded, shadowed }: Usage, second: number): void {
    const { counts } = this;
    for (let stale = Math.max(this.newest, second - SLOTS) + 1; stale <= second; stale++) {
      counts.fill(0, this.at(stale), this.at(stale) + COLUMNS.length);
    }
    this.newest = second;
    const at = this.at(second);
    counts[at]! += allowed;
    counts[at + 1]! += refused;
    counts[at + 2]! += degraded;
    counts[at + 3]! += shadowed;
  }

  /** From `from` up to `to`, which is left out. */
  calls(from: number, to: number): number {
    let calls = 0;
    for (let second = from; second < to && second <= this.newest; second++) {
      const at = this.at(second);
      calls += this.counts[at]! + this.counts[at + 1]!;
    }
    return calls;
  }

  stats(rule: string, from: number, to: number): RuleStats {
    const column = (offset: number): number[] =>
      Array.from({ length: to - from }, (_, i) =>
        from + i > this.newest ? 0 : this.counts[this.at(from + i) + offset]!,
      );
    return { rule, allowed: column(0), refused: column(1), degraded: column(2), shadowed: column(3) };
  }

  private at(second: number): number {
    return (second % SLOTS) * COLUMNS.length;
  }
}

/** Decisions a second by rule. Only the rules with recent traffic take memory. */
export class History {
  private readonly rings = new Map<string, Ring>();
  private readonly total = new Ring(0);
  private sweptAt = 0;

  add(usage: Usage, now: number): void {
    const second = Math.floor(now / 1000);
    if (second - this.sweptAt > SLOTS) {
      this.sweptAt = second;
      for (const [rule, ring] of this.rings) if (second - ring.newest > SLOTS) this.rings.delete(rule);
    }
    let ring = this.rings.get(usage.rule);
    if (ring === undefined) {
      ring = new Ring(second);
      this.rings.set(usage.rule, ring);
    }
    ring.add(usage, second);
    this.total.add(usage, second);
  }

  /** The last whole `seconds` of the `most` busiest rules, or of the `only` one. The total is of those in `scope`. */
  read(
    seconds: number,
    most: number,
    only: string,
    now: number,
    scope?: NameFilter,
  ): { untilMs: number; total: RuleStats; rules: RuleStats[] } {
    const to = Math.floor(now / 1000);
    const from = to - seconds;
    const rings = [...this.rings].filter(([rule]) => scope?.(rule) ?? true);
    const total = (scope ? new Ring(0) : this.total).stats('', from, to);
    for (const [rule, ring] of scope ? rings : []) {
      const part = ring.stats(rule, from, to);
      for (const column of COLUMNS) total[column] = total[column].map((count, i) => count + part[column][i]!);
    }
    const rules = rings
      .filter(([rule]) => only === '' || rule === only)
      .map(([rule, ring]) => ({ rule, ring, calls: ring.calls(from, to) }))
      .filter(({ calls }) => calls > 0)
      .sort((a, b) => b.calls - a.calls)
      .slice(0, most)
      .map(({ rule, ring }) => ring.stats(rule, from, to));
    return { untilMs: to * 1000, total, rules };
  }
}
