import { within } from '../../client/deadline.js';
import { applySteps } from '../../core/counting/counters.js';
import { BoundedTable } from '../../core/counting/table.js';
import {
  CHARGE,
  counterId,
  DRAW,
  refuses,
  requestEnd,
  SETTLE,
  type Step,
  type Store,
  type Verdict,
} from '../../core/step.js';
import { EPOCH, world } from './globals.js';
import { Pipe } from './network.js';
import { Process } from './world.js';

export const STORE_TIMEOUT_MS = 100;

/** The shipped arithmetic behind a network, with books of what it has issued. */
export class Redis {
  readonly process = new Process('redis');
  readonly table = new BoundedTable(1_000_000);
  /** Tokens given out and not handed back, by counter. */
  readonly issued = new Map<string, number>();
  calls = 0;
  steps = 0;

  /** A connection from the current process. */
  connect(): Store {
    const [out, back] = [new Pipe(world.current, this.process), new Pipe(this.process, world.current)];
    const call = (steps: readonly Step[]) =>
      new Promise<Verdict[]>((resolve) => {
        out.send(() => {
          const verdicts = this.apply(steps);
          back.send(() => resolve(verdicts));
        });
      });
    return { apply: (steps) => within(STORE_TIMEOUT_MS, 'Redis', call(steps)) };
  }

  apply(steps: readonly Step[]): Verdict[] {
    this.calls++;
    this.steps += steps.length;
    const verdicts = applySteps(this.table, steps, EPOCH + world.now);
    for (let start = 0, end = 0; start < steps.length; start = end) {
      end = requestEnd(steps, start);
      if (steps.slice(start, end).some((s, i) => refuses(s, verdicts[start + i]!))) continue;
      for (let i = start; i < end; i++) {
        const { limit, key, operation, cost } = steps[i]!;
        const id = counterId(limit.rule, key);
        const tokens =
          operation === DRAW ? verdicts[i]!.waitMs : operation === CHARGE || operation === SETTLE ? cost : 0;
        this.issued.set(id, (this.issued.get(id) ?? 0) + tokens);
      }
    }
    return verdicts;
  }
}
