import { pausedVerdict } from '../../core/limits/pause.js';
import { PEEK, type Step, type Store, type Verdict } from '../../core/limits/step.js';
import type { PauseList } from './pause-list.js';
import { withPeeksFor } from './peeks.js';

async function applyWithPauses(steps: readonly Step[], store: Store, leftMs: readonly number[]): Promise<Verdict[]> {
  const sent = withPeeksFor(steps, (i) => leftMs[i]! > 0);
  return (await store.apply(sent)).map((v, i) => {
    if (sent[i] !== steps[i]) v.crossed = 0;
    return leftMs[i]! > 0 ? pausedVerdict(steps[i]!.limit, v, leftMs[i]!) : v;
  });
}

/** Refuses paused keys. `store` sees only peeks of their requests, so those start no lockout. */
export function withPauses(store: Store, pauses: PauseList): Store {
  // A count or a refund of what was admitted earlier still goes through.
  const leftOf = ({ limit, key, operation }: Step): number => (operation <= PEEK ? pauses.leftMs(limit.rule, key) : 0);
  return {
    apply: (steps) =>
      pauses.empty || !steps.some(leftOf) ? store.apply(steps) : applyWithPauses(steps, store, steps.map(leftOf)),
  };
}
