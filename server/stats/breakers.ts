import { counterId } from '../../core/limits/step.js';
import { clientName } from '../../core/text/client-id.js';
import type { BreakerId } from '../../proto/gen/weir/v1/limiter.js';
import type { BreakerStats, BreakerTransition, GetStatsResponse } from '../../proto/gen/weir/v1/stats.js';
import { listBreakers, openKeysOf } from '../breakers/list.js';
import type { BreakerRecord } from '../cluster/records.js';
import type { ClusterView } from '../cluster/view.js';
import type { Engine } from '../engine/engine.js';
import type { NameFilter } from './traffic.js';

const MAX_BREAKERS = 200;
const MAX_TRANSITIONS = 100;
const MAX_OPEN_CLIENTS = 10;

const idOf = ({ name, key }: BreakerId): string => counterId(name, key);

/** A breaker's own entry, which counts its open keys, must not be cut off by those keys. */
function rankOf({ breaker, state, openKeys }: BreakerStats): number {
  if (breaker!.key === '' && (state !== 'closed' || openKeys > 0)) return 0;
  if (state.endsWith('open')) return 1;
  return state === 'closed' ? 3 : 2;
}

const failuresOf = ({ calls, failureRate }: BreakerStats): number => calls * failureRate;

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
    const failures = failuresOf(sum) + failuresOf(each);
    sum.calls += each.calls;
    sum.failureRate = sum.calls > 0 ? failures / sum.calls : 0;
    sum.openKeys = Math.max(sum.openKeys, each.openKeys);
    sum.openClients = [...new Set([...sum.openClients, ...each.openClients])].slice(0, MAX_OPEN_CLIENTS);
    sums.set(id, sum);
  }
  return [...sums.values()]
    .sort((a, b) => rankOf(a) - rankOf(b) || failuresOf(b) - failuresOf(a) || b.calls - a.calls)
    .slice(0, MAX_BREAKERS);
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
  const states = listBreakers(view.rules, breakerStates).breakers;
  const open = openKeysOf(states);
  const listed = states.map(({ breaker, state }) => {
    const openKeys = breaker!.key === '' ? (open.get(breaker!.name) ?? 0) : 0;
    return { breaker, state, calls: 0, failureRate: 0, openKeys, openClients: [] };
  });
  const judged = leases.accounts
    .busiest(scope ? Number.POSITIVE_INFINITY : MAX_BREAKERS, now)
    .map(({ id, calls, failures, openClients }) => ({
      breaker: id,
      state: breakerStates.stateOf(id).name,
      calls,
      failureRate: failures / calls,
      openKeys: 0,
      openClients: openClients.map(clientName),
    }));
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
