import type { Rules } from '../../core/rules/rules.js';
import type { ListBreakersResponse } from '../../proto/gen/weir/v1/admin.js';
import type { BreakerStates } from './states.js';

export function listBreakers(rules: Rules, breakerStates: BreakerStates): ListBreakersResponse {
  const unkeyed = [...rules.breakers.keys()].map((name) => ({ name, key: '' }));
  const keyed = breakerStates.records.filter(({ name, key }) => key !== '' && rules.breakers.has(name));
  const ids = [...unkeyed, ...keyed].sort((a, b) => a.name.localeCompare(b.name) || a.key.localeCompare(b.key));
  return { breakers: ids.map((id) => breakerStates.describe(id)) };
}
