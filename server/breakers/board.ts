import type { Logger } from 'pino';
import { steadyNow } from '../../client/clock.js';
import { CLOSED, isForced, type State, supersedes } from '../../core/breaking/state.js';
import { counterId } from '../../core/step.js';
import type { BreakerId, BreakerState } from '../../proto/gen/weir/v1/limiter.js';
import { Board } from '../coordination/board.js';
import type { Coordination } from '../coordination/coordination.js';
import type { BreakerRecord } from '../coordination/records.js';
import type { ClusterView } from '../coordination/view.js';
import type { Peers } from '../peers.js';

/** Each is a key in etcd and a line in every client's first message. Past this, clients trip on their own. */
const MAX_BREAKER_STATES = 10_000;
/** A closed state is kept this long after its ramp, so that no late copy of an older one takes its place. */
const KEEP_CLOSED_MS = 60_000;
const KEEP_WITHOUT_RULE_MS = 24 * 3_600_000;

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

/** The state of every breaker, the same on all nodes. */
export class BreakerBoard extends Board<BreakerRecord> {
  constructor(view: ClusterView, coordination: Coordination, peers: Peers, log: Logger) {
    super('breakers', view, coordination, peers, log);
  }

  /** This key's own record, even where a forced state with no key overrides it. */
  ownStateOf({ name, key }: BreakerId): State {
    return this.rows.get(counterId(name, key))?.record.state ?? CLOSED;
  }

  /** A forced state with no key holds for every key. */
  stateOf(id: BreakerId): State {
    if (this.rows.size === 0) return CLOSED;
    const unkeyed = this.ownStateOf({ name: id.name, key: '' });
    return isForced(unkeyed) ? unkeyed : this.ownStateOf(id);
  }

  protected idOf({ name, key }: BreakerRecord): string {
    return counterId(name, key);
  }

  protected supersedes(record: BreakerRecord, other: BreakerRecord): boolean {
    return supersedes(record.state, other.state);
  }

  protected isNews(record: BreakerRecord, known: BreakerRecord): boolean {
    return record.state.since !== known.state.since;
  }

  protected hasRoom({ key, state }: BreakerRecord): boolean {
    return this.rows.size < MAX_BREAKER_STATES || key === '' || isForced(state);
  }

  protected isSpent({ name, state }: BreakerRecord, now: number): boolean {
    const rule = this.view.rules.breakers.get(name);
    const closedMs = state.name === 'closed' ? KEEP_CLOSED_MS + (rule?.rampUpMs ?? 0) : Number.POSITIVE_INFINITY;
    return now - state.since > Math.min(closedMs, rule ? Number.POSITIVE_INFINITY : KEEP_WITHOUT_RULE_MS);
  }
}
