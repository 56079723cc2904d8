import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import { CLOSED, isForced, type State, supersedes } from '../../core/breaking/state.js';
import { counterId } from '../../core/step.js';
import type { BreakerId, BreakerState } from '../../proto/gen/weir/v1/limiter.js';
import { steadyNow } from '../clock.js';
import type { Coordination } from '../coordination/coordination.js';
import { BREAKERS, type BreakerRecord, decodeRecord, encodeRecord } from '../coordination/records.js';
import type { ClusterView } from '../coordination/view.js';
import type { Peers } from '../peers.js';

/** Each is a key in etcd and a line in every client's first message. Past this, clients trip on their own. */
export const MAX_BREAKER_STATES = 10_000;
const SWEEP_MS = 1000;
/** A closed state is kept this long after its ramp, so that no late copy of an older one takes its place. */
const KEEP_CLOSED_MS = 60_000;
const KEEP_WITHOUT_RULE_MS = 24 * 3_600_000;

interface Row {
  record: BreakerRecord;
  /** What etcd holds. */
  stored: State | undefined;
  /** This node made the state, so it is the first to store it. */
  ours: boolean;
  saving: Promise<boolean> | undefined;
}

export function wireState({ name, key, state }: BreakerRecord): BreakerState {
  const known = state !== CLOSED;
  return {
    breaker: { name, key },
    state: state.name,
    since: known ? state.since : 0,
    ageMs: known ? Math.max(0, steadyNow() - state.since) : 0,
    trips: state.trips,
    cause: state.name === 'open' ? state.cause : '',
  };
}

/**
 * The state of every breaker, the same on all nodes. A transition goes to the other nodes directly and to etcd,
 * and the later of two states wins, so breakers go on while etcd is down.
 */
export class BreakerBoard extends EventEmitter<{ change: [record: BreakerRecord, ours: boolean] }> {
  private readonly rows = new Map<string, Row>();
  private readonly unreadable = new Set<string>();
  private readonly sweeper = setInterval(() => this.sweep(), SWEEP_MS).unref();

  constructor(
    private readonly view: ClusterView,
    private readonly coordination: Coordination,
    private readonly peers: Peers,
    private readonly log: Logger,
  ) {
    super();
    coordination.on('change', (key) => key.startsWith(BREAKERS) && this.read(key));
  }

  get records(): BreakerRecord[] {
    return [...this.rows.values()].map((row) => row.record);
  }

  ownStateOf({ name, key }: BreakerId): State {
    return this.rows.get(counterId(name, key))?.record.state ?? CLOSED;
  }

  /** A forced state with no key holds for every key. */
  stateOf(id: BreakerId): State {
    if (this.rows.size === 0) return CLOSED;
    const whole = this.ownStateOf({ name: id.name, key: '' });
    return isForced(whole) ? whole : this.ownStateOf(id);
  }

  /** Applies at once. Resolves to whether etcd has it yet. */
  async publish(record: BreakerRecord): Promise<boolean> {
    const id = counterId(record.name, record.key);
    const full = this.rows.size >= MAX_BREAKER_STATES && !this.rows.has(id);
    if (full && record.key !== '' && !isForced(record.state)) return false;
    const row = this.merge(record, true);
    this.peers.tell(encodeRecord(record));
    await row.saving;
    return this.save(id, row);
  }

  /** Takes a record that another node sent. */
  hear(value: string): void {
    this.merge(decodeRecord<BreakerRecord>('a breaker', { value }), false);
  }

  /** Lets the writes under way finish. */
  async close(): Promise<void> {
    clearInterval(this.sweeper);
    await Promise.all([...this.rows.values()].map((row) => row.saving));
  }

  private merge(record: BreakerRecord, ours: boolean): Row {
    const id = counterId(record.name, record.key);
    const known = this.rows.get(id);
    if (known && !supersedes(record.state, known.record.state)) return known;
    const turned = known?.record.state.since !== record.state.since;
    const row = Object.assign(known ?? { stored: undefined, saving: undefined }, { record, ours });
    this.rows.set(id, row);
    if (turned) this.emit('change', record, ours);
    return row;
  }

  private read(key: string): void {
    const id = key.slice(BREAKERS.length);
    const entry = this.coordination.entries.get(key);
    this.unreadable.delete(id);
    if (entry === undefined) {
      const row = this.rows.get(id);
      if (row) row.stored = undefined;
      return;
    }
    try {
      const record = decodeRecord<BreakerRecord>(key, entry);
      const row = this.merge(record, false);
      row.stored = record.state;
      if (row.ours) this.save(id, row);
    } catch (error) {
      this.unreadable.add(id);
      this.log.error({ key, cause: (error as Error).message }, 'cannot read a stored record; leaving it as it is');
    }
  }

  private save(id: string, row: Row): Promise<boolean> {
    if (row.stored && !supersedes(row.record.state, row.stored)) return Promise.resolve(true);
    row.saving ??= this.write(id, encodeRecord(row.record)).finally(() => {
      row.saving = undefined;
    });
    return row.saving;
  }

  private async write(id: string, value: string | undefined): Promise<boolean> {
    if (this.unreadable.has(id)) return false;
    const key = BREAKERS + id;
    const ifRevision = this.coordination.entries.get(key)?.revision ?? 0;
    return this.coordination.write({ key, value, ifRevision }).catch(() => false);
  }

  /** Stores what etcd has missed, and removes what no longer matters. */
  private sweep(): void {
    const now = steadyNow();
    for (const [id, row] of this.rows) {
      const { name, state } = row.record;
      const rule = this.view.rules.breakers.get(name);
      const closedMs = state.name === 'closed' ? KEEP_CLOSED_MS + (rule?.rampUpMs ?? 0) : Number.POSITIVE_INFINITY;
      const spent = now - state.since > Math.min(closedMs, rule ? Number.POSITIVE_INFINITY : KEEP_WITHOUT_RULE_MS);
      const duty = row.ours || this.view.ownerOf(id) === undefined;
      if (spent && row.stored === undefined) this.rows.delete(id);
      else if (duty && spent) this.write(id, undefined);
      else if (duty && !this.coordination.connected) this.peers.tell(encodeRecord(row.record));
      else if (duty) this.save(id, row);
    }
  }
}
