import type { Coordination } from './coordination/coordination.js';
import { InProcessCoordination } from './coordination/in-process.js';
import { StateFileCoordination } from './coordination/state-file.js';
import type { ClusterView } from './coordination/view.js';
import type { Problem, ProblemSource } from './health/problem.js';
import type { Settings } from './options.js';
import { MemoryStore } from './store/memory.js';

/** What a node keeps itself: its counters and, with no etcd, its records. With `--state`, both outlast it. */
export class LocalState implements ProblemSource {
  readonly memory: MemoryStore;
  /** For a node with no etcd. */
  readonly coordination: Coordination;
  readonly problems: readonly Problem[] = [];

  constructor({ state, maxKeys, log }: Pick<Settings, 'state' | 'maxKeys' | 'log'>) {
    this.memory = new MemoryStore(maxKeys, undefined, log);
    this.coordination = state ? new StateFileCoordination(state, log) : new InProcessCoordination();
  }

  /** Call once the node's coordination has started, and before it serves. */
  async start(_view: ClusterView): Promise<void> {}

  /** Call after the last decision. */
  async close(): Promise<void> {
    this.memory.close();
  }
}
