import type { Logger } from 'pino';
import { crossedBy } from '../../core/limits/marks.js';
import { type Step, type Store, usedOf, type Verdict } from '../../core/limits/step.js';

/** The store, with a line in the log for each `notifyAt` mark that a key passes. */
export function loggingCrossings(store: Store, log: Logger): Store {
  const note = (steps: readonly Step[], verdicts: Verdict[]): Verdict[] => {
    for (const [i, s] of steps.entries()) {
      const v = verdicts[i]!;
      for (const mark of crossedBy(s, v) ?? []) {
        const { rule, limit, plan } = s.limit;
        log.info(
          { rule, key: s.key, mark, used: usedOf(s.limit, v), limit, plan },
          'a key crossed a mark of its quota',
        );
      }
    }
    return verdicts;
  };
  return {
    apply: (steps) =>
      steps.some((s) => s.limit.marks.length > 0)
        ? store.apply(steps).then((verdicts) => note(steps, verdicts))
        : store.apply(steps),
  };
}
