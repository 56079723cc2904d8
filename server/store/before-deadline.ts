import { stackless } from '../../core/error.js';
import { refundsOf, type Step, type Store, type Verdict } from '../../core/limits/step.js';
import type { Clock } from '../../runtime/clock.js';

export const late = (): Error => stackless('late', 'the batch could not be answered before its deadline');

/**
 * The store, for a client that gives up at `notAfter`. It then decides the batch itself and writes back what it admits,
 * so nothing that comes later may stay charged.
 */
export function beforeDeadline(store: Store, notAfter: number, clock: Clock): Store {
  const unlessLate = (steps: readonly Step[], verdicts: Verdict[]): Verdict[] | Promise<never> => {
    if (clock.now() <= notAfter) return verdicts;
    return store.apply(refundsOf(steps, verdicts)).then(() => Promise.reject(late()));
  };
  return {
    apply: (steps) =>
      clock.now() > notAfter
        ? Promise.reject(late())
        : store.apply(steps).then((verdicts) => unlessLate(steps, verdicts)),
  };
}
