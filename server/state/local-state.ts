import type { Logger } from 'pino';
import type { Coordination } from '../cluster/coordination.js';
import { InProcessCoordination } from '../cluster/in-process.js';
import type { ClusterView } from '../cluster/view.js';
import { MemoryStore } from '../store/memory.js';
import type { Problem, ProblemSource } from '../support/problem.js';
import { StateSaver } from './saver.js';

interface StateSettings {
  readonly state: string | undefined;
  readonly maxKeys: number;
  readonly redis: string | undefined;
  readonly log: Logger;
}

/** What a node keeps itself: its counters and, with no etcd, its records. With `--state`, both outlast it. */
export class LocalState implements ProblemSource {
  readonly memory: MemoryStore;
  /** For a node with no etcd. */
  readonly coordination: Coordination;
  /** Beside the state file, and under its lock. */
  readonly historyFolder: { path: string; hold(): Promise<void> } | undefined;
  private readonly saver: StateSaver | undefined;

  constructor({ state, maxKeys, redis, log }: StateSettings) {
    this.memory = new MemoryStore(maxKeys, undefined, log);
    this.saver = state ? new StateSaver(state, this.memory.table, redis === undefined, log) : undefined;
    this.coordination = this.saver?.records ?? new InProcessCoordination();
    const lock = this.saver?.lock;
    this.historyFolder = lock && { path: `${state}.history`, hold: () => lock.hold() };
  }

  get problems(): readonly Problem[] {
    return [...(this.saver?.problems ?? []), ...this.memory.problems];
  }

  /** Call once the node's coordination has started, and before it serves. */
  async start(_view?: ClusterView): Promise<void> {
    await this.saver?.start();
  }

  /** Call after the last decision. */
  async close(): Promise<void> {
    this.memory.close();
    await this.saver?.close();
  }
}
