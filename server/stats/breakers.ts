import { counterId } from '../../core/limits/step.js';
import type { BreakerId } from '../../proto/gen/weir/v1/limiter.js';
import type { BreakerStats, BreakerTransition, GetStatsResponse } from '../../proto/gen/weir/v1/stats.js';
import { listBreakers } from '../breakers/list.js';
import type { BreakerRecord } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import type { Engine } from '../engine/engine.js';
import type { NameFilter } from './history.js';

const MAX_BREAKERS = 200;
const MAX_TRANSITIONS = 100;

const idOf = ({ name, key }: BreakerId): string => counterId(name, key);

/** Adds up the entries that name the same breaker. The first of them gives its state. */
function mergeBreakers(all: readonly BreakerStats[]): BreakerStats[] {
  const sums = new Map<string, BreakerStats>();
  for (const each of all) {
    const id = idOf(each.breaker!);
    const sum = sums.get(id) ?? {
      breaker: each.breaker,
      state: each.state,
      calls: 0,
      failureRate: 0,
      openKeys: 0,
      openClients: [],
    };
    const failures = sum.calls * sum.failureRate + each.calls * each.failureRate;
    sum.calls += each.calls;
    sum.failureRate = sum.calls > 0 ? failures / sum.calls : 0;
    sums.set(id, sum);
  }
  const closed = ({ state }: BreakerStats): number => Number(state === 'closed');
  return [...sums.values()].sort((a, b) => closed(a) - closed(b) || b.calls - a.calls).slice(0, MAX_BREAKERS);
}

/**
 * The breakers of a cluster, from each node's statistics by its id. A node that stood in for a slow owner has calls
 * that the owner got too, so the other nodes' calls count only where the owner has none.
 */
export function breakersOfCluster(byNode: ReadonlyMap<string, GetStatsResponse>, view: ClusterView): BreakerStats[] {
  const entries = [...byNode].flatMap(([node, { breakers }]) =>
    breakers.map((stats) => {
      const id = idOf(stats.breaker!);
      return { id, stats, fromOwner: view.ownerIdOf(id) === node };
    }),
  );
  const ownerHasCalls = new Set(
    entries.filter(({ stats, fromOwner }) => fromOwner && stats.calls > 0).map(({ id }) => id),
  );
  return mergeBreakers(
    entries.map(({ id, stats, fromOwner }) => (fromOwner || !ownerHasCalls.has(id) ? stats : { ...stats, calls: 0 })),
  );
}

/** Every node hears of each transition, but one that started later lacks the earlier ones. */
export function mergeTransitions(all: readonly BreakerTransition[]): BreakerTransition[] {
  const distinct = new Map(all.map((each) => [`${each.atMs} ${idOf(each.breaker!)}`, each]));
  return [...distinct.values()].sort((a, b) => b.atMs - a.atMs).slice(0, MAX_TRANSITIONS);
}

/** Every breaker that has a state, with the calls of those that this node judges. */
export function breakerStats(
  { view, breakerStates, breakers: leases }: Engine,
  now: number,
  scope?: NameFilter,
): BreakerStats[] {
  const listed = listBreakers(view.rules, breakerStates).breakers.map((each) => ({
    ...each,
    calls: 0,
    failureRate: 0,
    openKeys: 0,
    openClients: [],
  }));
  const judged = leases.accounts
    .busiest(scope ? Number.POSITIVE_INFINITY : MAX_BREAKERS, now)
    .map(({ id, calls, failures }) => {
      return {
        breaker: id,
        state: breakerStates.stateOf(id).name,
        calls,
        failureRate: failures / calls,
        openKeys: 0,
        openClients: [],
      };
    });
  return mergeBreakers([...judged, ...listed].filter(({ breaker }) => scope?.(breaker!.name) ?? true));
}

/** The latest transitions that this node heard of. */
export class Transitions {
  readonly recent: BreakerTransition[] = [];

  /** `startedAt` is when this node started, on the cluster's clock. */
  add({ name, key, state }: BreakerRecord, before: BreakerRecord | undefined, startedAt: number): void {
    const from = before?.state.name ?? 'closed';
    // What etcd replays to a new node does not say what came before it.
    if (state.since < startedAt || from === state.name) return;
    this.recent.unshift({ breaker: { name, key }, from, to: state.name, atMs: state.since });
    this.recent.length = Math.min(this.recent.length, MAX_TRANSITIONS);
  }
}
