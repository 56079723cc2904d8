import type { Logger } from 'pino';
import { CLOSED, datedAfter, isForced, nextSince, type State, startOf, supersedes } from '../../core/breakers/state.js';
import { counterId } from '../../core/limits/step.js';
import type { BreakerId, BreakerState } from '../../proto/gen/weir/v1/limiter.js';
import type { Coordination } from '../cluster/coordination.js';
import type { Peers } from '../cluster/peers.js';
import type { BreakerRecord } from '../cluster/records.js';
import { ReplicatedMap } from '../cluster/replicated-map.js';
import type { ClusterView } from '../cluster/view.js';
import type { Problem, ProblemSource } from '../support/problem.js';

/** A closed state is kept this long after its ramp, so that no late copy of an older one takes its place. */
const KEEP_CLOSED_MS = 60_000;
const KEEP_WITHOUT_RULE_MS = 24 * 3_600_000;

function wireStateAt({ name, key, state }: BreakerRecord, now: number): BreakerState {
  const known = state !== CLOSED;
  return {
    breaker: { name, key },
    state: state.name,
    since: known ? state.since : 0,
    ageMs: known ? Math.max(0, now - startOf(state)) : 0,
    trips: state.trips,
    cause: state.name === 'open' ? state.cause : '',
  };
}

/** The state of every breaker, the same on all nodes. */
export class BreakerStates extends ReplicatedMap<BreakerRecord> implements ProblemSource {
  constructor(view: ClusterView, coordination: Coordination, peers: Peers, log: Logger) {
    super('breakers', view, coordination, peers, log);
  }

  get problems(): Problem[] {
    const { full } = this.quota;
    const text = `There is no room for more states of the breaker ${full}, so on further keys only SDK clients trip, each alone; use fewer keys.`;
    return full ? [{ kind: 'breakers-full', text }] : [];
  }

  /** A key's state as clients are told it. */
  describe({ name, key }: BreakerId, state: State = this.stateOf({ name, key })): BreakerState {
    return wireStateAt({ name, key, state }, this.view.clock.now());
  }

  /** The `since` of a state that an operator sets now. */
  nextSince(id: BreakerId): number {
    return nextSince(this.ownStateOf(id), this.view.clock.now());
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

  protected rules(): ReadonlyMap<string, unknown> {
    return this.view.rules.breakers;
  }

  protected ruleOf({ name }: BreakerRecord): string {
    return name;
  }

  protected redate(record: BreakerRecord, byMs: number): BreakerRecord | undefined {
    const { state } = record;
    if (state.name !== 'open') return undefined;
    const { aheadMs: _, ...rest } = state;
    return { ...record, state: { ...rest, ...datedAfter(state, startOf(state) + byMs) } };
  }

  protected supersedes(record: BreakerRecord, other: BreakerRecord): boolean {
    return supersedes(record.state, other.state);
  }

  protected isNews(record: BreakerRecord, known: BreakerRecord): boolean {
    return record.state.since !== known.state.since;
  }

  protected hasRoom({ name, key, state }: BreakerRecord): boolean {
    return this.quota.admits(name) || key === '' || isForced(state);
  }

  protected isSpent({ name, state }: BreakerRecord, now: number): boolean {
    const rule = this.view.rules.breakers.get(name);
    const closedMs = state.name === 'closed' ? KEEP_CLOSED_MS + (rule?.rampUpMs ?? 0) : Number.POSITIVE_INFINITY;
    return now - state.since > Math.min(closedMs, rule ? Number.POSITIVE_INFINITY : KEEP_WITHOUT_RULE_MS);
  }
}
