import type { Step, Store, Verdict } from '../../core/step.js';

export function markDegraded(verdicts: Verdict[]): Verdict[] {
  for (const v of verdicts) v.degraded = true;
  return verdicts;
}

/** Decides in `primary`, and in `standby` whatever `primary` fails to answer. */
export class FallbackStore implements Store {
  constructor(
    private readonly primary: Store,
    private readonly standby: Store,
  ) {}

  apply(steps: readonly Step[]): Promise<Verdict[]> {
    return this.primary.apply(steps).catch(() => this.standby.apply(steps).then(markDegraded));
  }
}
