import { steadyNow } from '../../client/clock.js';
import { counterId, type Step, type Store, type Verdict } from '../../core/step.js';
import type { Level } from '../../proto/gen/weir/v1/peer.js';
import type { Peer, Peers } from '../peers.js';
import { Levels } from './levels.js';
import { SplitStore } from './split.js';

const SWEEP_MS = 1000;

export type DecideHere = (steps: readonly Step[], levels: readonly Level[]) => Promise<Verdict[]>;

/** Takes what Redis fails to answer to the owner of each key, who decides it from memory. */
export class Fallback {
  readonly levels = new Levels();
  private readonly owners: Store;
  private readonly sweeper = setInterval(() => this.levels.sweep(steadyNow()), SWEEP_MS).unref();

  constructor(peers: Pick<Peers, 'ownerOf'>, here: DecideHere) {
    this.owners = new SplitStore<Peer | undefined>(
      (s) => peers.ownerOf(counterId(s.limit.rule, s.key)),
      (owner, steps) => {
        const levels = this.levels.take(steps, steadyNow());
        return owner ? owner.apply(steps, levels).catch(() => here(steps, levels)) : here(steps, levels);
      },
    );
  }

  behind(redis: Store): Store {
    return {
      apply: (steps) =>
        redis.apply(steps).then(
          (verdicts) => {
            this.levels.remember(steps, verdicts, steadyNow());
            return verdicts;
          },
          async () => {
            const verdicts = await this.owners.apply(steps);
            for (const v of verdicts) v.degraded = true;
            return verdicts;
          },
        ),
    };
  }

  close(): void {
    clearInterval(this.sweeper);
  }
}
