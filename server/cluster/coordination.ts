import { EventEmitter } from 'node:events';

export interface Entry {
  readonly value: string;
  /** Of the last write, and of the write that created it. */
  readonly revision: number;
  readonly created: number;
}

export interface Write {
  readonly key: string;
  /** Undefined deletes. */
  readonly value: string | undefined;
  /** Only if the key is still at this revision; 0 for absent. */
  readonly ifRevision?: number;
  /** Only while this other key is still the one created at this revision. */
  readonly fence?: { readonly key: string; readonly created: number };
  /** The key goes when this node does. */
  readonly leased?: boolean;
  /** Where there is a disk, it must be on it before it takes effect. In etcd every write is. */
  readonly durable?: boolean;
}

/**
 * The small, consistent state that nodes share. Reads come from a local copy, so they work through an outage.
 * `change` names a key whose entry has changed.
 */
export abstract class Coordination extends EventEmitter<{ change: [key: string] }> {
  protected readonly copy = new Map<string, Entry>();

  get entries(): ReadonlyMap<string, Entry> {
    return this.copy;
  }

  /** This node holds a live lease and its copy is being kept current. */
  abstract get connected(): boolean;
  /** Connected, and for long enough that other nodes have stored what an outage kept from them. */
  get current(): boolean {
    return this.connected;
  }
  /** The store can be read, but has no room for a write. */
  get full(): boolean {
    return false;
  }
  /** Resolves after the first attempt to connect, whatever its outcome. */
  abstract start(): Promise<void>;
  /** False if a condition failed. If it rejects, the write may have happened or not. */
  abstract write(write: Write): Promise<boolean>;
  /** Gives up the leased keys, so that other nodes take over at once. Other writes work until `close`. */
  async leave(): Promise<void> {}
  abstract close(): Promise<void>;

  protected update(key: string, entry: Entry | undefined): void {
    if (entry?.revision === this.copy.get(key)?.revision && entry?.value === this.copy.get(key)?.value) return;
    if (entry) this.copy.set(key, entry);
    else this.copy.delete(key);
    this.emit('change', key);
  }
}
