import type { Rules } from '../../core/rules/rules.js';
import type { ListBreakersResponse } from '../../proto/gen/weir/v1/admin.js';
import type { BreakerState } from '../../proto/gen/weir/v1/limiter.js';
import type { BreakerStates } from './states.js';

export function listBreakers(rules: Rules, breakerStates: BreakerStates): ListBreakersResponse {
  const unkeyed = [...rules.breakers.keys()].map((name) => ({ name, key: '' }));
  const keyed = breakerStates.records.filter(({ name, key }) => key !== '' && rules.breakers.has(name));
  const ids = [...unkeyed, ...keyed].sort((a, b) => a.name.localeCompare(b.name) || a.key.localeCompare(b.key));
  return { breakers: ids.map((id) => breakerStates.describe(id)) };
}

/** For each breaker of a list that has any: how many of its keys refuse calls by a state of their own. */
export function openKeysOf(states: readonly BreakerState[]): Map<string, number> {
  const unkeyed = states.filter(({ breaker }) => breaker!.key === '');
  const forced = new Set(unkeyed.filter(({ state }) => state.startsWith('forced')).map(({ breaker }) => breaker!.name));
  const open = new Map<string, number>();
  for (const { breaker, state } of states) {
    const { name, key } = breaker!;
    if (key !== '' && state.endsWith('open') && !forced.has(name)) open.set(name, (open.get(name) ?? 0) + 1);
  }
  return open;
}
