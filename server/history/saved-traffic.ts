import { steadyNow } from '../../runtime/clock.js';
import { within } from '../../runtime/deadline.js';
import type { ClusterView } from '../cluster/view.js';
import { type SavedTraffic, Traffic } from '../stats/traffic.js';
import { decode, encode, MINUTE_MS } from './records.js';
import { type HistoryStore, update } from './store.js';

/** The name of the list of nodes. Each node's record has its id after this. */
export const LIVE = 'live';
/** Longer than the live view reaches back, with the time that a node's entry in the list may be behind. */
export const LIVE_KEPT_MS: number = 3 * MINUTE_MS;
const RELIST_MS = 30_000;
const MOST_RULES = 100;
/** The live view must not wait long for a store in trouble. */
const READ_MS = 300;

type NodeList = [node: string, listedAt: number][];

interface NodeRecord {
  readonly at: number;
  readonly traffic: SavedTraffic;
}

/** Keeps each node's last two minutes in the store, so that they stay in the live view when the node has gone. */
export class SavedTrafficKeeper {
  private savedRevision = 0;
  private listedAt = Number.NEGATIVE_INFINITY;
  /** What was last read, by node, which stands while the store cannot be. The time is this node's. */
  private known = new Map<string, NodeRecord & { readonly savedAt: number }>();

  constructor(
    private readonly store: HistoryStore,
    private readonly view: Pick<ClusterView, 'id' | 'clock'>,
    private readonly own: Traffic,
  ) {}

  async save(): Promise<void> {
    const { store, own } = this;
    const { id, clock } = this.view;
    const { revision } = own;
    if (revision === this.savedRevision || !store.up) return;
    const now = steadyNow();
    const at = clock.at(now);
    await store.write(`${LIVE}.${id}`, encode({ at, traffic: own.save(MOST_RULES, now) }), LIVE_KEPT_MS);
    if (now - this.listedAt > RELIST_MS) {
      await update<NodeList>(store, LIVE, LIVE_KEPT_MS, (list = []) => [
        ...list.filter(([node, listedAt]) => node !== id && at - listedAt < LIVE_KEPT_MS),
        [id, at],
      ]);
      this.listedAt = now;
    }
    this.savedRevision = revision;
  }

  /** The traffic of all nodes but those that have `answered` for themselves. */
  async without(answered: ReadonlySet<string>): Promise<Traffic> {
    if (this.store.up) await within(READ_MS, 'the store', this.refresh(answered)).catch(() => {});
    const sum = new Traffic();
    for (const [node, { traffic, savedAt }] of this.known) if (!answered.has(node)) sum.load(traffic, savedAt);
    return sum;
  }

  private async refresh(answered: ReadonlySet<string>): Promise<void> {
    const list = decode<NodeList>((await this.store.read([LIVE]))[0]) ?? [];
    const nodes = list.map(([node]) => node).filter((node) => !answered.has(node));
    const values = nodes.length > 0 ? await this.store.read(nodes.map((node) => `${LIVE}.${node}`)) : [];
    const before = this.known;
    this.known = new Map();
    for (const [i, node] of nodes.entries()) {
      const record = decode<NodeRecord>(values[i]);
      if (record === undefined) continue;
      // It is placed once, or the drift between two clocks could move it from one second to the next and back.
      const known = before.get(node);
      this.known.set(node, known?.at === record.at ? known : { ...record, savedAt: record.at - this.view.clock.at(0) });
    }
  }
}
