import { calendarQuota, hasPreviousUsage } from '../../core/limits/algorithms/quota.js';
import type { Counter } from '../../core/limits/counter.js';
import { counterId, type Step, type Verdict } from '../../core/limits/step.js';
import type { MemoryStore } from './memory.js';

export interface Scanned {
  readonly keys: string[];
  /** Where the next scan begins. `START` once the part has been gone through. */
  readonly cursor: string;
}

/** A cursor is good for as long as both of these stay the same. */
export interface Layout {
  readonly parts: number;
  /** Names the way that keys are spread over the parts. */
  readonly spread: string;
  /** Names the process that holds the part. */
  readonly process: string;
}

export const START = '0';

/** A store's counters, to be listed a few at a time. Each part of it, such as a Redis primary, is scanned by itself. */
export interface KeySource {
  /** Rejects while keys are being moved from the part. */
  layout(part: number): Promise<Layout>;
  /**
   * The rule's keys among about `count` of the part's. The first few may repeat the last of the scan before. Keys
   * whose usage began after `since` may be left out.
   */
  scan(rule: string, part: number, cursor: string, count: number, since: number): Promise<Scanned>;
  /** Undefined for a key that has no quota's counter. */
  quotas(rule: string, keys: readonly string[]): Promise<(Counter | undefined)[]>;
  apply(steps: readonly Step[]): Promise<Verdict[]>;
}

/** A lone node's keys. The cursor is a row's number. */
export class MemoryKeys implements KeySource {
  constructor(
    private readonly memory: MemoryStore,
    private readonly nodeId: string,
  ) {}

  async layout(): Promise<Layout> {
    return { parts: 1, spread: '', process: this.nodeId };
  }

  async scan(rule: string, _part: number, cursor: string, count: number, since: number): Promise<Scanned> {
    const { rows } = this.memory.table;
    const lead = counterId(rule, '');
    const end = Math.min(rows.end, Number(cursor) + count);
    const keys: string[] = [];
    for (let row = Number(cursor); row < end; row++) {
      const id = rows.idOf(row);
      if (!id?.startsWith(lead)) continue;
      // A key that was listed, dropped and used again may now have a later row.
      const counter = rows.read(row);
      if (counter.since <= since || hasPreviousUsage(counter)) keys.push(id.slice(lead.length));
    }
    return { keys, cursor: end < rows.end ? `${end}` : START };
  }

  async quotas(rule: string, keys: readonly string[]): Promise<(Counter | undefined)[]> {
    return keys.map((key) => {
      const counter = this.memory.table.get(counterId(rule, key));
      return counter?.algorithm === calendarQuota ? counter : undefined;
    });
  }

  apply(steps: readonly Step[]): Promise<Verdict[]> {
    return this.memory.apply(steps);
  }
}
