import { Coordination, type Write } from './coordination.js';

/** For a node that is its own cluster. */
export class InProcessCoordination extends Coordination {
  private revision = 0;

  get connected(): boolean {
    return true;
  }

  async start(): Promise<void> {}

  async write(write: Write): Promise<boolean> {
    if (!this.admits(write)) return false;
    const { key, value } = write;
    const current = this.copy.get(key);
    const revision = ++this.revision;
    this.update(key, value === undefined ? undefined : { value, revision, created: current?.created ?? revision });
    return true;
  }

  async close(): Promise<void> {}

  protected admits({ key, ifRevision, fence }: Write): boolean {
    if (ifRevision !== undefined && ifRevision !== (this.copy.get(key)?.revision ?? 0)) return false;
    return fence === undefined || this.copy.get(fence.key)?.created === fence.created;
  }
}
