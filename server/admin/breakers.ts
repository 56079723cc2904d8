import { isForced, type State } from '../../core/breakers/state.js';
import { quote } from '../../core/error.js';
import { checkKey, invalid } from '../../core/input.js';
import type { Rules } from '../../core/rules/rules.js';
import type { SetBreakerRequest, SetBreakerResponse } from '../../proto/gen/weir/v1/admin.js';
import type { BreakerId } from '../../proto/gen/weir/v1/limiter.js';
import type { BreakerStates } from '../breakers/states.js';
import type { Auditor } from '../support/audit.js';

const SETTABLE = ['forced-open', 'forced-closed', 'closed'] as const;

export async function setBreaker(
  rules: Rules,
  breakerStates: BreakerStates,
  { breaker = { name: '', key: '' }, state: wanted }: SetBreakerRequest,
  audit: Auditor,
): Promise<SetBreakerResponse> {
  rules.breaker(breaker.name);
  checkKey(breaker.key);
  const name = SETTABLE.find((each) => each === wanted);
  if (name === undefined) throw invalid(`state must be one of ${SETTABLE.join(', ')}, not ${quote(wanted)}`);
  const unkeyed = breakerStates.ownStateOf({ name: breaker.name, key: '' });
  if (breaker.key !== '' && isForced(unkeyed)) {
    throw invalid(`${quote(breaker.name)} is ${unkeyed.name} for every key; reset it with no key first`);
  }
  const set = (id: BreakerId): Promise<boolean> => {
    const state: State = { name, since: breakerStates.nextSince(id), trips: 0 };
    return breakerStates.publish({ name: id.name, key: id.key, state });
  };
  const resetsKeys = name === 'closed' && breaker.key === '';
  const keys = resetsKeys
    ? breakerStates.records.filter((record) => record.name === breaker.name && record.key !== '')
    : [];
  audit('set breaker', {
    breaker: breaker.name,
    key: breaker.key,
    before: breakerStates.stateOf(breaker).name,
    after: name,
  });
  const stored = await Promise.all([...keys, breaker].map(set));
  return { breaker: breakerStates.describe(breaker), stored: stored.every(Boolean) };
}
