import { Coordination, type Write } from './coordination.js';

/** For a node that is its own cluster. */
export class InProcessCoordination extends Coordination {
  private revision = 0;

  get connected(): boolean {
    return true;
  }

  async start(): Promise<void> {}

  async write({ key, value, ifRevision, fence }: Write): Promise<boolean> {
    const current = this.copy.get(key);
    if (ifRevision !== undefined && ifRevision !== (current?.revision ?? 0)) return false;
    if (fence && this.copy.get(fence.key)?.created !== fence.created) return false;
    const revision = ++this.revision;
    this.update(key, value === undefined ? undefined : { value, revision, created: current?.created ?? revision });
    return true;
  }

  async close(): Promise<void> {}
}
