import { within } from '../../runtime/deadline.js';
import { Coordination, type Write } from '../../server/cluster/coordination.js';
import { InProcessCoordination } from '../../server/cluster/in-process.js';
import { clockOf } from './clock.js';
import { Pipe } from './network.js';
import { Process, world } from './world.js';

const LEASE_MS = 3000;
const BEAT_MS = 500;
const CALL_MS = 1500;

/** Revisions and transactions are the shipped in-process ones. This adds leases and watches. */
export class Etcd {
  readonly process = new Process('etcd');
  readonly state = new InProcessCoordination();
  readonly watchers = new Set<EtcdLink>();
  readonly leases = new Map<EtcdLink, number>();
  readonly holders = new Map<string, EtcdLink>();
  writes = 0;

  constructor() {
    this.state.on('change', (key) => {
      for (const watcher of this.watchers) watcher.tell(key);
    });
    clockOf(this.process).every(BEAT_MS, () => this.expire());
  }

  private expire(): void {
    for (const [link, endsAt] of this.leases) {
      // A cluster that comes back gives each lease its whole time again.
      if (this.process.cutOff > 0) this.leases.set(link, world.now + LEASE_MS + BEAT_MS);
      else if (endsAt <= world.now) this.leases.delete(link);
    }
    for (const [key, link] of this.holders) {
      if (!this.leases.has(link) && this.holders.delete(key)) this.state.write({ key, value: undefined });
    }
  }
}

/** A node's connection to etcd. After a fault it lists everything again, as the real one does. */
export class EtcdLink extends Coordination {
  private readonly process = world.current;
  private readonly clock = clockOf(this.process);
  private readonly out: Pipe;
  private readonly back: Pipe;
  private leaseEndsAt = 0;

  constructor(private readonly etcd: Etcd) {
    super();
    this.out = new Pipe(this.process, etcd.process);
    this.back = new Pipe(etcd.process, this.process);
  }

  get connected(): boolean {
    return this.clock.now() < this.leaseEndsAt;
  }

  start(): Promise<void> {
    this.clock.every(BEAT_MS, () => this.beat());
    return this.beat();
  }

  write(write: Write): Promise<boolean> {
    const { etcd } = this;
    return this.call(async () => {
      etcd.writes++;
      if (write.leased && !etcd.leases.has(this)) return undefined;
      const done = await etcd.state.write(write);
      if (done && write.leased) etcd.holders.set(write.key, this);
      return done;
    });
  }

  async close(): Promise<void> {}

  tell(key: string): void {
    const entry = this.etcd.state.entries.get(key);
    if (this.process.cutFromEtcd > 0 || !this.back.send(() => this.update(key, entry))) this.etcd.watchers.delete(this);
  }

  private async beat(): Promise<void> {
    const { etcd } = this;
    const sentAt = this.clock.now();
    const renewed = this.call(async () => {
      etcd.leases.set(this, world.now + LEASE_MS);
      if (!etcd.watchers.has(this)) {
        etcd.watchers.add(this);
        const list = new Map(etcd.state.entries);
        const mirror = () => {
          for (const key of new Set([...this.copy.keys(), ...list.keys()])) this.update(key, list.get(key));
        };
        if (!this.back.send(mirror)) etcd.watchers.delete(this);
      }
      return etcd.watchers.has(this) || undefined;
    });
    if (await renewed.catch(() => false)) this.leaseEndsAt = sentAt + LEASE_MS;
  }

  /** `serve` runs in etcd. If it gives undefined, the call fails. */
  private call<T>(serve: () => Promise<T | undefined>): Promise<T> {
    const answer = new Promise<T>((resolve, reject) => {
      if (this.process.cutFromEtcd > 0) return;
      this.out.send(async () => {
        const result = await serve();
        this.back.send(() => (result === undefined ? reject(new Error('etcd refused')) : resolve(result)));
      });
    });
    return within(CALL_MS, 'etcd', answer, this.clock);
  }
}
